"""Stands in front of Redis, and repeats or drops what is pushed onto its queues."""

import socket
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer


class TicketProxy(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, redis_port):
        super().__init__(("127.0.0.1", 0), Handler)
        self.redis_port, self.url = redis_port, f"redis://127.0.0.1:{self.server_address[1]}"
        self.copies = 1
        self.tickets = 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def rewrite(self, command):
        if command[0].upper() != b"LPUSH":
            return command
        self.tickets += 1
        _, queue, *tickets = command
        # LLEN changes nothing, and answers with a number as LPUSH does.
        return [b"LPUSH", queue, *tickets * self.copies] if self.copies else [b"LLEN", queue]

    def close(self):
        self.shutdown()
        self.server_close()


class Handler(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.redis_port)) as redis:
            redis.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.pass_replies, args=[redis], daemon=True).start()
            while header := self.rfile.readline():
                command = self.server.rewrite([self.read_word() for _ in range(int(header[1:]))])
                words = b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in command)
                redis.sendall(b"*%d\r\n%b" % (len(command), words))
            redis.shutdown(socket.SHUT_RDWR)

    def read_word(self):
        return self.rfile.read(int(self.rfile.readline()[1:]) + 2)[:-2]

    def pass_replies(self, redis):
        with suppress(OSError):
            while reply := redis.recv(65536):
                self.connection.sendall(reply)
