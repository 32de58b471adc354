"""Two threads each ask a server that is outside the experiment, and then meet."""

import socket
import subprocess
import sys
import threading

from _edits import done, forever, left

SERVER = """
import socket, time
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
client = listener.accept()[0]
while request := client.recv(99):
    time.sleep(float(request) / 1000)
    client.send(b".")
"""
meeting = threading.Barrier(2)


def connect():
    server = subprocess.Popen([sys.executable, "-I", "-c", SERVER], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return socket.create_connection(("127.0.0.1", int(server.stdout.readline())))


def slow_query(server):
    server.sendall(b"%f" % (12 * left("slow_query")))
    server.recv(1)


def quick_query(server):
    server.sendall(b"%f" % (5 * left("quick_query")))
    server.recv(1)


first, second = connect(), connect()
forever(lambda: (quick_query(first), meeting.wait(), done()), lambda: (slow_query(second), meeting.wait()))
