// Which files the server checks, so that a project without any needs no server.

/** It must take every file that the server does (`src/server/editor/document.rs`). */
export function isCheckedFile(fileName: string, readText: () => string): boolean {
  const name = fileName.toLowerCase();
  if (name.endsWith(".toml")) return name.includes("sidecall");
  if (!/\.ya?ml$/.test(name)) return false;
  return name.includes("agents") || /^\uFEFF?(roles|agents):/m.test(readText());
}
