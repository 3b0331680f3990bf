"""The image's health check. It asks whether the loop is turning, which a restart can cure; a lost broker it cannot."""

import os
import sys
from http.client import HTTPConnection

port = int(os.environ["STREAMID_HTTP__LISTEN"].rpartition(":")[2])
connection = HTTPConnection("127.0.0.1", port, timeout=8)
try:
    connection.request("GET", "/-/healthy")
    response = connection.getresponse()
except OSError as error:
    sys.exit(f"no answer on port {port}: {error}")
print(response.read().decode(), end="")
sys.exit(response.status != 200)
