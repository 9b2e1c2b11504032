title: Image, keywords, and two ways to join them
description: The rows of table 4 of the keyword paper.
keywords: own
rows:
  - {name: Image only, recipe: image-only}
  - {name: Keywords only, recipe: keywords-only}
  - {name: Concat, recipe: concat}
  - {name: Keyword fusion, recipe: keyword-fusion}
