# A sandbox's main command: probe.py NAME PORT SECONDS. Each probe tells the server when it was first tried.
import itertools, random, socket, sys, time

name, port, period = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
address = socket.gethostbyname("host.holdfast.internal"), port
for count in itertools.count():
    time.sleep(random.uniform(0, 2 * period))
    line = f"{name} {count} {time.time() * 1000}\n".encode()
    while True:
        try:
            with socket.socket() as link:
                link.connect(address)
                link.sendall(line)
                if link.recv(1):
                    break
        except OSError:
            pass
