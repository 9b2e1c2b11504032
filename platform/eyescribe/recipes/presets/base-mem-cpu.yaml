description: base-mem at the size of cmn-cpu.
extends: cmn-cpu
model: {name: base-mem}
