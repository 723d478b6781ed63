"""Loads the web page in Chromium, and asks for its data as other programs do."""

import base64
import html
import json
import os
import re
import shutil
import ssl
import subprocess
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from harness.server import daemon
from tests.test_serve import PELTON, TOKEN, Served, rows

MARKUP = "<img src=x onerror=document.title='run'>"
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking \
--disable-component-update --disable-sync"


def fetch(url, data=None, **headers):
    """A status and a body."""
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, headers)) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""


class Page(Served):
    def load(self, url):
        """The document once its script has run, and the text in it."""
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        self.assertTrue(chromium, "the tests of the web page need Chromium")
        command = [chromium, "--headless", *QUIET.split(), f"--user-data-dir={self.folder}/profile"]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []
        command += ["--virtual-time-budget=900", "--dump-dom", url]
        document = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
        return document, " ".join(html.unescape(re.sub("<[^>]*>", " ", document)).split())

    def test_a_servers_jobs_devices_and_cache(self):
        server = self.serve("--gpu=force")
        link = self.enterContext(server.connect())
        rows(link, f'SELECT name AS "{MARKUP}", sum(n) FROM numbers GROUP BY 1')
        self.assertRaisesRegex(Exception, "by zero", rows, link, "SELECT 1 / n FROM numbers")
        overview = json.loads(fetch(server.page + "overview.json")[1])
        summed, failed = overview["jobs"][-2:]

        document, text = self.load(server.page)
        for part in [MARKUP, "Succeeded", "Failed", "numbers.csv n, name"]:
            self.assertIn(part, text)
        self.assertIn(overview["workers"][0]["device"]["name"], text)
        self.assertNotIn("<img", document)
        self.assertIn("<title>Pelton</title>", document)

        document, text = self.load(f"{server.page}#{summed['id']}")
        self.assertIn('class="stage gpu"', document)
        self.assertIn('class="bar gpu succeeded"', document)
        self.assertRegex(text, "Stage 0 · GPU Scan.* Aggregate")
        self.assertIn("division by zero", self.load(f"{server.page}#{failed['id']}")[1])

    def test_a_schedulers_stages_shuffles_spills_and_failures(self):
        _, lines = self.enterContext(daemon(PELTON, "scheduler", "--listen=127.0.0.1:0"))
        master = next(lines).split()[-1]
        page = master.replace("pelton", "http") + "/"
        self.enterContext(
            daemon(PELTON, "worker", f"--master={master}", "--gpu=off", "--memory=1M")
        )
        client = [PELTON, "sql", f"--master={master}", "--conf=cluster.min_workers=1"]
        client += ["--conf=cluster.tasks=2", "--conf=cluster.single_task_bytes=1", "-e"]
        groups = "SELECT count(*) FROM (SELECT DISTINCT value % 299993 FROM range(300000))"
        for sql in [groups, "SELECT 1 / n FROM 'open/numbers.csv'"]:
            subprocess.run([*client, sql], cwd=self.folder, capture_output=True)
        overview = json.loads(fetch(page + "overview.json")[1])
        grouped, failed = overview["jobs"]

        self.assertIn(overview["workers"][0]["address"], self.load(page)[1])
        document, text = self.load(f"{page}#{grouped['id']}")
        stages = grouped["stages"]
        self.assertEqual(document.count('class="stage"'), len(stages))
        self.assertEqual(document.count("<path"), len(stages) - 1)
        self.assertEqual(document.count('class="bar'), sum(stage["tasks"] for stage in stages))
        self.assertRegex(text, r"300,000 [\d.]+ MiB")
        self.assertRegex(self.load(f"{page}#{failed['id']}")[1], "Failed attempts .* by zero")

        families = text_string_to_metric_families(fetch(page + "metrics")[1])
        samples = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
        self.assertEqual(samples["pelton_jobs_total", "failed"], 1)
        self.assertEqual(samples["pelton_workers",], 1)
        self.assertGreater(samples["pelton_spilled_bytes_total",], 1 << 20)

    def test_another_site_can_neither_read_nor_call(self):
        page = self.serve().page
        self.assertEqual(fetch(page + "overview.json", Host="localhost")[0], 200)
        self.assertEqual(fetch(page + "overview.json", Host="pelton.invalid")[0], 403)
        call = page + "arrow.flight.protocol.FlightService/ListActions"
        for kind in ["text/plain", "application/grpc"]:
            self.assertEqual(fetch(call, bytes(5), **{"Content-Type": kind})[0], 404)
        with urllib.request.urlopen(page) as answer:
            self.assertIn("default-src 'none'", answer.headers["Content-Security-Policy"])

    def test_it_needs_the_servers_token(self):
        (self.folder / "token").write_text(TOKEN)
        page = self.serve("--token-file=token").page
        for path in ["", "overview.json", "metrics"]:
            self.assertEqual(fetch(page + path)[0], 401)
            self.assertEqual(fetch(page + path, Authorization=f"Bearer {TOKEN}")[0], 200)
        wrong = base64.b64encode(b"me:guess").decode()
        self.assertEqual(fetch(page, Authorization=f"Basic {wrong}")[0], 401)
        self.assertIn("Workers", self.load(page.replace("//", f"//me:{TOKEN}@"))[1])

    def test_it_needs_the_clusters_certificate(self):
        subprocess.run(
            [PELTON, "certificates", "--output=keys"], cwd=self.folder, capture_output=True
        )
        flags = ["scheduler", "--listen=127.0.0.1:0", "--tls=keys"]
        _, lines = self.enterContext(daemon(PELTON, *flags, folder=self.folder))
        url = next(lines).split()[-1].replace("pelton", "https") + "/metrics"
        context = ssl.create_default_context(cafile=self.folder / "keys/ca.pem")
        context.check_hostname = False
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.assertRaises(OSError, urllib.request.urlopen, url, context=context)
        context.load_cert_chain(self.folder / "keys/cert.pem", self.folder / "keys/key.pem")
        with urllib.request.urlopen(url, context=context) as answer:
            self.assertIn(b"pelton_workers 0", answer.read())
