// A server for a workspace's port 3000. It answers with the request's headers, and says one word on a WebSocket.
const APP = `
import base64, hashlib, http.server, json
class App(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        key = self.headers["sec-websocket-key"]
        if not key:
            self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + json.dumps({k.lower(): v for k, v in self.headers.items()}).encode())
            return
        accept = base64.b64encode(hashlib.sha1(key.encode() + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
        self.wfile.write(b"HTTP/1.1 101 OK\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\n")
        self.wfile.write(b"Sec-WebSocket-Accept: " + accept + b"\\r\\n\\r\\n\\x81\\x06reload")
        self.rfile.read()
http.server.ThreadingHTTPServer(("127.0.0.1", 3000), App).serve_forever()`;

export const START_APP = ["python3", "-c", APP];
