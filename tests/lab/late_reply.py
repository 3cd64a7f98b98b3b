"""One request waits for its reply while so many others pass, on so many ports, that they fill a stopped probe's ring.

usage: late_reply.py serve FIRST-PORT, or late_reply.py call ADDRESS FIRST-PORT. The request that waits has the first port.
"""

import socket
import sys

PORTS, ROUNDS = 65, 150
REQUEST, REPLY = b"GET /orders HTTP/1.1\r\nHost: a\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
serves = sys.argv[1] == "serve"


def transfer(connection: socket.socket, *messages: bytes) -> None:
    for message in messages:
        if serves == (message == REPLY):
            connection.sendall(message)
        elif connection.recv(len(message), socket.MSG_WAITALL) != message:
            sys.exit("a message was altered")


ports = range(int(sys.argv[-1]), int(sys.argv[-1]) + PORTS)
if serves:
    listeners = [socket.create_server(("", port)) for port in ports]
    print("ready", flush=True)
    late, *others = [listener.accept()[0] for listener in listeners]
else:
    late, *others = [socket.create_connection((sys.argv[2], port)) for port in ports]
transfer(late, REQUEST, REPLY, REQUEST)
for other in others * ROUNDS:
    transfer(other, REQUEST, REPLY)
transfer(late, REPLY)
