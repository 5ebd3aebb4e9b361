"""A real MQTT broker on loopback. It keeps nothing on disk, so a restart loses whatever it held."""

import getpass
import shutil
import subprocess
from pathlib import Path

from rtsp import free_port, is_listening, program, wait_until


def certificate(folder, name):
    """A self-signed certificate for 127.0.0.1, and its key."""
    files = Path(folder) / f"{name}.pem", Path(folder) / f"{name}.key"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
    command = [program("openssl"), *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-out", files[0], "-keyout", files[1]], check=True, capture_output=True)
    return files


class Mosquitto:
    """With `login`, a (user, password), it wants that and TLS. `rules` are more lines for its settings."""

    def __init__(self, folder, login=None, rules=()):
        self.port, self.process = free_port(), None
        self.url = f"{'mqtts' if login else 'mqtt'}://127.0.0.1:{self.port}"
        self.settings = Path(folder) / f"mosquitto-{self.port}.conf"
        lines = [f"user {getpass.getuser()}", "log_dest none", f"listener {self.port} 127.0.0.1", *rules]
        if login:
            self.ca_file, key = certificate(folder, "broker")
            passwords = Path(folder) / "passwords"
            subprocess.run([program("mosquitto_passwd"), "-c", "-b", passwords, *login], check=True)
            lines += [f"certfile {self.ca_file}", f"keyfile {key}", f"password_file {passwords}"]
        self.settings.write_text("\n".join([*lines, f"allow_anonymous {str(not login).lower()}", ""]))

    def start(self):
        broker = shutil.which("mosquitto", path="/usr/sbin") or program("mosquitto")
        self.process = subprocess.Popen([broker, "-c", self.settings], stdin=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port))
        return self

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
