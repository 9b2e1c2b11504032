title: Baselines, given each record's own keywords
description: The rows of table 1 of the keyword paper.
keywords: own
rows:
  - {name: LSTM, recipe: lstm}
  - {name: Show and tell, recipe: show-and-tell}
  - {name: Semantic Att, recipe: semantic-att}
  - {name: ContextGPT, recipe: context-gpt}
  - {name: CoAtt, recipe: coatt}
  - {name: H-CoAtt, recipe: h-coatt}
  - {name: DeepContext, recipe: deep-context}
  - {name: MIA, recipe: mia}
  - {name: Keyword fusion, recipe: keyword-fusion}
