title: Memories added to the plain transformer
description: The rows of table 4 of the ultrasound paper.
rows:
  - {name: BASE, recipe: base}
  - {name: BASE+RM, recipe: base-rm}
  - {name: R2Gen, recipe: r2gen}
  - {name: BASE+MEM, recipe: base-mem}
  - {name: BASE+CMN, recipe: cmn}
