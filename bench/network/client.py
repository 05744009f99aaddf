# For each line of stdin, makes a new connection to argv[1], sends one GET, and prints how many ms that took.
import base64, os, socket, sys, time, urllib.parse

host, target, extra = sys.argv[1], "/0", ""
address = (host, 80)
if os.environ.get("HTTP_PROXY"):
    proxy = urllib.parse.urlparse(os.environ["HTTP_PROXY"])
    address, target = (proxy.hostname, proxy.port), f"http://{host}/0"
    word = urllib.parse.unquote(f"{proxy.username}:{proxy.password}")
    extra = f"Proxy-Authorization: Basic {base64.b64encode(word.encode()).decode()}\r\n"
address = (socket.gethostbyname(address[0]), address[1])
request = f"GET {target} HTTP/1.1\r\nHost: {host}\r\n{extra}\r\n".encode()


def timed_get():
    start = time.perf_counter()
    with socket.socket() as link:
        link.connect(address)
        link.sendall(request)
        answer = b""
        while not answer.endswith(b"\r\n\r\nok"):
            more = link.recv(4096)
            assert more, answer
            answer += more
        return (time.perf_counter() - start) * 1000


for line in sys.stdin:
    print(*(timed_get() for _ in range(int(line))), flush=True)
