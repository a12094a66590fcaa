"""packets DEVICE PORT: times connections of one request each by their packets. Once triggered, it logs those since it was ready."""

import socket
import struct
import sys
from contextlib import suppress
from dataclasses import dataclass

from plant import await_trigger, finish, say

ALL_PROTOCOLS, SO_RCVBUFFORCE, SO_TIMESTAMPNS, SYN = 3, 33, 35, 2
IPV4, TCP_OFFSET = 0x800, 20
# A connection that lay unused for longer than this is timed from its request.
UNUSED_NS = 2_000_000


@dataclass
class Connection:
    accepted: int = 0
    asked: int = 0
    answered: int = 0


def main(device: str, port: int) -> None:
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
    tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
    tap.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    tap.bind((device, ALL_PROTOCOLS))
    await_trigger()
    connections: list[Connection] = []
    client = 0
    with suppress(BlockingIOError):
        while True:
            packet, [(_, _, stamp)], _, (_, protocol, *_) = tap.recvmsg(1 << 16, socket.CMSG_SPACE(16))
            if protocol != IPV4 or packet[9] != socket.IPPROTO_TCP:
                continue
            seconds, nanoseconds = struct.unpack("qq", stamp)
            time = seconds * 10**9 + nanoseconds
            source, destination, words, flags = struct.unpack_from("!HH8xBB", packet, TCP_OFFSET)
            has_data = len(packet) > TCP_OFFSET + (words >> 4) * 4
            if destination == port and flags & SYN:
                client = source
                connections.append(Connection())
            elif destination == port and source == client:
                connections[-1].accepted = connections[-1].accepted or time
                connections[-1].asked = connections[-1].asked or (time if has_data else 0)
            elif destination == client and has_data:
                connections[-1].answered = time
    for one in connections:
        say(f"took {one.asked if one.asked - one.accepted > UNUSED_NS else one.accepted} {one.answered}")
    finish()


main(sys.argv[1], int(sys.argv[2]))
