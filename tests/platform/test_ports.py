import socket
from itertools import cycle

import pytest

from eyescribe.cluster.local import HOST, ServerError, free_port


def test_a_servers_port_is_none_that_the_system_or_another_call_gives_out():
    ours = [free_port() for _ in range(500)]
    systems = []
    for _ in range(500):
        with socket.create_server((HOST, 0)) as other:
            systems.append(other.getsockname()[1])
    assert len(set(ours)) == 500
    assert max(ours) < min(systems)


def test_a_port_in_use_is_passed_over(monkeypatch):
    spare = free_port()
    with socket.create_server((HOST, 0)) as other:
        taken = other.getsockname()[1]
        monkeypatch.setattr("eyescribe.cluster.local._next_ports", cycle([taken, spare]))
        assert free_port(taken) == spare
        monkeypatch.setattr("eyescribe.cluster.local._next_ports", cycle([taken]))
        with pytest.raises(ServerError, match="No port"):
            free_port()
