"""Where patients' data may travel without encryption: within this machine, and nowhere else."""

import ipaddress

from eyescribe_data.errors import InputError


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def require_tls(host: str | None, is_encrypted: bool, proxy_flag: str) -> None:
    """Refuses to listen on a `host` beyond this machine without encryption."""
    if not (is_encrypted or is_loopback(host)):
        raise InputError(
            f"On {host}, patients' images and text would cross the network unencrypted. Pass "
            f"--tls-cert and --tls-key, or {proxy_flag} if a proxy in front has TLS."
        )
