// Runs a WebAssembly program, and lets it use the files of the current folder.
import { readFileSync } from "node:fs";
import { WASI } from "node:wasi";

const wasi = new WASI({ version: "preview1", preopens: { ".": "." }, returnOnExit: true });
const program = readFileSync(process.argv[2]);
const { instance } = await WebAssembly.instantiate(program, wasi.getImportObject());
process.exitCode = wasi.start(instance);
