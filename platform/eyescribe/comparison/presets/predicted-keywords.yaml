title: Baselines, given predicted keywords
description: The rows of table 2 of the keyword paper.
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
