"""The settings that keep Ray, MLflow and the AWS SDK from calling the outside."""

import os
import secrets
import sys
from pathlib import Path

from eyescribe.settings import Settings

NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # a head posts once even when off
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# Only a default: on EC2, that service is how a machine gets its S3 credentials.
_NO_METADATA = {"AWS_EC2_METADATA_DISABLED": "true"}
LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: the node's address is 127.0.0.1
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


def guard_this_process() -> None:
    """Call before Ray or MLflow is imported. Child processes inherit the result."""
    os.environ.update(NO_TELEMETRY)
    os.environ.update(_NO_METADATA | os.environ)
    # A site's proxy must not be handed requests that are meant for this machine.
    direct = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")).split(",")
    hosts = ",".join(dict.fromkeys(filter(None, [*direct, "127.0.0.1", "localhost"])))
    os.environ.update(no_proxy=hosts, NO_PROXY=hosts)


def head_environment(settings: Settings, private_home: Path) -> dict[str, str]:
    """For a Ray head, and so for its workers and jobs.

    Ray's dashboard asks cloud metadata addresses at every start unless it finds
    ~/ray_bootstrap_config.yaml. That file does not belong in the user's home, so Ray gets a home
    of its own, and what the user keeps in theirs is named by its full path.
    """
    (private_home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    home = Path.home()
    cache = Path(os.environ.get("XDG_CACHE_HOME", home / ".cache"))
    users_paths = {
        "XDG_CACHE_HOME": cache,
        "HF_HOME": cache / "huggingface",
        "TORCH_HOME": cache / "torch",
        "AWS_CONFIG_FILE": home / ".aws/config",
        "AWS_SHARED_CREDENTIALS_FILE": home / ".aws/credentials",
        "PYTHONUSERBASE": home / ".local",
    }
    if "RAY_AUTH_TOKEN" not in os.environ:
        users_paths["RAY_AUTH_TOKEN_PATH"] = _ensure_token(home / ".ray/auth_token")
    resolved = {
        name: str(Path(os.environ.get(name) or default).expanduser().absolute())
        for name, default in users_paths.items()
    }
    environment = _NO_METADATA | os.environ | NO_TELEMETRY | LOOPBACK
    environment |= resolved | settings.to_environment()
    environment.pop("RAY_ADDRESS", None)
    return environment | {
        "HOME": str(private_home),
        # A job's `#!/usr/bin/env python3` must find this interpreter.
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }


def _ensure_token(file: Path) -> Path:
    """Where `ray job submit` looks for it, so that a second shell needs no setting."""
    if "RAY_AUTH_TOKEN_PATH" not in os.environ and not file.exists():
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        file.write_text(secrets.token_hex(32))
    return file
