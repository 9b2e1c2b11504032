# A lexicon for the public breast-ultrasound reports, from the commonest clauses of their training
# split. Model-labelled: no clinician has checked it.
format_version: 1
findings:
  - zh: [低回声结节]
  - zh: [无回声结节]
  - zh: [低回声区]
  - zh: [导管扩张, 导管局限性扩张]
  - zh: [血流信号]
  - zh: [边界欠清, 边界不清]
  - zh: [形态欠规整, 形态欠规则, 形态不规整, 形态不规则]
  - zh: [腺体样结构]
  - zh: [切除术后]
