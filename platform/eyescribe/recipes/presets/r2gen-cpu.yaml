description: r2gen at the size of cmn-cpu.
extends: cmn-cpu
model: {name: r2gen}
