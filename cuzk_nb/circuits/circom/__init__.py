"""circom's witness generators: compiled into a witness program, or else run in wasmtime."""
