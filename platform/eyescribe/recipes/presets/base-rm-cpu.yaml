description: base-rm at the size of cmn-cpu.
extends: cmn-cpu
model: {name: base-rm}
