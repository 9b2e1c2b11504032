title: What predicting the keywords costs
description: The rows of table 3 of the keyword paper.
rows:
  - {name: Keyword fusion, recipe: keyword-fusion}
  - {name: Keyword fusion, recipe: keyword-fusion, keywords: own}
