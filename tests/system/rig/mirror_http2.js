// An HTTP/2-only server that logs each request, with and without TLS.
//     mirror_http2.js LOG ADDRESS CERTIFICATE KEY
const fs = require("fs");
const http2 = require("http2");
const [log, address, certificate, key] = process.argv.slice(2);
const note = (entry) => fs.appendFileSync(log, JSON.stringify(entry) + "\n");

function serve(stream, headers) {
  const path = headers[":path"];
  stream.on("error", () => {});
  note({ line: `${headers[":method"]} ${path}`, headers, port: stream.session.socket.remotePort });

  if (path === "/empty") {
    stream.respond({ "grpc-status": "5" }, { endStream: true });
  } else if (path === "/cut" || path === "/drop" || path === "/hang") {
    stream.respond();
    stream.write("one\n");
    stream.on("close", () => note({ line: `closed ${stream.rstCode}` }));
    stream.on("data", () => path === "/cut" ? stream.destroy(new Error()) : process.exit());
  } else if (path === "/flood") {
    stream.respond();
    stream.end(Buffer.alloc(64 << 20));
  } else {
    if (path === "/bye") stream.session.close();
    if (path === "/hints") stream.additionalHeaders({ ":status": 103 });
    stream.respond({}, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0" }));
    stream.pipe(stream);
  }
}

const options = {
  cert: fs.readFileSync(certificate), key: fs.readFileSync(key), maxSessionMemory: 1000,
};
http2.createServer().on("stream", serve).listen(80, address, () =>
  http2.createSecureServer(options).on("stream", serve).listen(443, address, () =>
    console.log("ready")));
