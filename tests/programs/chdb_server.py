"""Serves chdb, a current ClickHouse engine, as far as truthprof uses the HTTP interface. Usage: chdb_server.py PORT"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from chdb.session import Session

session, upload = Session("data"), Path("upload").absolute()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, settings = (
            self.rfile.read(int(self.headers["content-length"])),
            dict(parse_qsl(urlsplit(self.path).query)),
        )
        settings.pop("wait_end_of_query", None)  # It belongs to the HTTP interface.
        if statement := settings.pop("query", None):
            upload.write_bytes(body)
            statement = statement.replace(" FORMAT ", f" FROM INFILE '{upload}' FORMAT ")
        try:
            for name, value in settings.items():
                session.query(f"SET {name} = {value}")
            status, text = 200, session.query(statement or body.decode(), "TabSeparated").bytes()
        except Exception as error:
            status, text = 500, str(error).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
