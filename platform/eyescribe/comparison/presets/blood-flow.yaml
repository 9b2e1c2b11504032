title: Blood flow as an input
description: CMN without and with the Doppler readings.
rows:
  - {name: CMN, recipe: cmn}
  - {name: CMN + flow, recipe: cmn, set: {model.flow: true}}
