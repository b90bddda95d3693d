// code-server on a Unix socket, behind a token. It has only a password form of its own, and with no login at
// all, any page in the user's browser could reach it by DNS rebinding.
const { spawn } = require("node:child_process");
const crypto = require("node:crypto");
const fs = require("node:fs");
const http = require("node:http");
const net = require("node:net");
const path = require("node:path");

const attempt = __dirname;
const kept = path.join(process.env.PROVISION_ROOT, "services", "code");
const folder = fs.mkdtempSync("/tmp/provision-"); // private, and short enough for a socket
const [inner, outer, config] = ["inner", "socket", "config.yaml"].map((name) => path.join(folder, name));
const token = crypto.randomBytes(24).toString("hex");
// A browser shares cookies between ports, so each job's has a name of its own.
const cookie = `provision-${crypto.randomBytes(4).toString("hex")}=${token}`;

fs.mkdirSync(kept, { recursive: true, mode: 0o700 });
fs.writeFileSync(config, "auth: none\n");
const server = spawn(
  process.execPath,
  [
    path.join(process.execPath, "../../share/code-server/out/node/entry.js"),
    ...["--config", config, "--socket", inner, "--socket-mode", "600"],
    ...["--session-socket", path.join(folder, "session")],
    ...["--user-data-dir", path.join(kept, "data"), "--extensions-dir", path.join(kept, "extensions")],
    ...["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust", "--ignore-last-opened"],
    process.env.PWD,
  ],
  {
    stdio: ["ignore", "inherit", "inherit"],
    env: {
      ...process.env,
      SHELL: path.join(attempt, "job-shell"),
      // Or it writes in the home. The editor's shell puts them back.
      XDG_DATA_HOME: kept,
      XDG_CACHE_HOME: path.join(kept, "cache"),
      PROVISION_CACHE_HOME: process.env.XDG_CACHE_HOME ?? "",
      PROVISION_DATA_HOME: process.env.XDG_DATA_HOME ?? "",
    },
  },
);
server.on("exit", (status) => process.exit(status ?? 1));
for (const signal of ["SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit());
process.on("exit", () => {
  server.kill();
  fs.rmSync(folder, { recursive: true, force: true });
});

const digest = (text) => crypto.createHash("sha256").update(text).digest();
const isSame = (given, secret) => crypto.timingSafeEqual(digest(given), digest(secret));
const isAdmitted = (request) => (request.headers.cookie ?? "").split(/; */).some((each) => isSame(each, cookie));

const gate = http.createServer({ requestTimeout: 0 }, (request, response) => {
  if (isSame(request.url, `/?token=${token}`)) {
    response.writeHead(302, { "Set-Cookie": `${cookie}; Path=/; HttpOnly; SameSite=Lax`, Location: "/" }).end();
  } else if (!isAdmitted(request)) {
    response.writeHead(403).end("Use the address that `provision open code` prints.\n");
  } else {
    const { method, url, headers } = request;
    const passed = http.request({ socketPath: inner, method, path: url, headers, agent: false }, (answer) => {
      answer.on("error", () => response.destroy());
      answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    });
    response.on("close", () => passed.destroy());
    request.pipe(passed.on("error", () => response.destroy()));
  }
});

gate.on("upgrade", (request, near, head) => {
  near.on("error", () => near.destroy());
  if (!isAdmitted(request)) return near.end("HTTP/1.1 403 Forbidden\r\n\r\n");
  const far = net.connect(inner).on("error", () => near.destroy());
  const headers = Object.entries(request.headers).map(([name, value]) => `${name}: ${value}\r\n`);
  far.write(`${request.method} ${request.url} HTTP/1.1\r\n${headers.join("")}\r\n`);
  far.write(head);
  near.on("close", () => far.destroy());
  near.pipe(far).pipe(near);
});

function announce() {
  const file = path.join(attempt, "service.json");
  const text = JSON.stringify({ format: 1, address: outer, path: `/?token=${token}` });
  fs.writeFileSync(`${file}.new`, text, { mode: 0o600 });
  fs.renameSync(`${file}.new`, file);
}

function announceWhenAnswering() {
  const again = () => setTimeout(announceWhenAnswering, 200);
  http.get({ socketPath: inner, path: "/healthz", agent: false }, (answer) => {
    answer.resume();
    answer.statusCode === 200 ? gate.listen(outer, announce) : again();
  }).on("error", again);
}

announceWhenAnswering();
