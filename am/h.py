import http.server,json
class H(http.server.BaseHTTPRequestHandler):
    def do_POST(s):
        b=json.loads(s.rfile.read(int(s.headers['content-length']))); print(b['status'],[(a['status'],a['startsAt'],a['fingerprint']) for a in b['alerts']],flush=True); s.send_response(200); s.end_headers()
    def log_message(*a): pass
http.server.HTTPServer(('127.0.0.1',19877),H).serve_forever()
