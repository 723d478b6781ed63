"""Uses the web page in Chromium, and asks for its data as other programs do."""

import base64
import json
import re
import shutil
import signal
import ssl
import subprocess
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from harness.server import daemon
from tests.command import PELTON
from tests.test_serve import ENDLESS, TOKEN, Served, metric, rows

MARKUP = "<img src=x onerror=document.title='run'>"
OFFLINE = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
DIVIDED = ["--conf=cluster.tasks=2", "--conf=cluster.single_task_bytes=1"]

expect.set_options(timeout=30_000)


def fetch(url, data=None, **headers):
    """A status and a body."""
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, headers)) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""


def jobs(page):
    return json.loads(fetch(page + "overview.json")[1])["jobs"]


def cell(tab, name):
    return tab.locator(f'td[data-name="{name}"]')


class Page(Served):
    def open(self, url, **options):
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        self.assertTrue(chromium, "the tests of the web page need Chromium")
        driver = self.enterContext(sync_playwright())
        browser = driver.chromium.launch(executable_path=chromium, args=OFFLINE)
        self.addCleanup(browser.close)
        tab = browser.new_page(**options)
        tab.goto(url)
        return tab

    def cluster(self, *worker_flags):
        """The scheduler, a worker, the page, and the start of a client's command."""
        scheduler, lines = self.enterContext(daemon(PELTON, "scheduler", "--listen=127.0.0.1:0"))
        master = next(lines).split()[-1]
        flags = [f"--master={master}", "--gpu=off", *worker_flags]
        worker, _ = self.enterContext(daemon(PELTON, "worker", *flags))
        client = [PELTON, "sql", f"--master={master}", "--conf=cluster.min_workers=1", *DIVIDED]
        return scheduler, worker, master.replace("pelton", "http") + "/", [*client, "-e"]

    def start_endless(self, server):
        link = self.enterContext(server.connect())
        threads = self.enterContext(ThreadPoolExecutor())
        self.addCleanup(server.process.kill)
        return threads.submit(rows, link, ENDLESS)

    def test_a_servers_jobs_devices_and_cache(self):
        server = self.serve("--gpu=force")
        link = self.enterContext(server.connect())
        rows(link, f'SELECT name AS "{MARKUP}", sum(n) FROM numbers GROUP BY 1')
        self.assertRaisesRegex(Exception, "by zero", rows, link, "SELECT 1 / n FROM numbers")
        summed, failed = jobs(server.page)[-2:]

        tab = self.open(server.page)
        for part in [MARKUP, "Succeeded", "Failed", "numbers.csv", "n, name"]:
            expect(tab.locator("main")).to_contain_text(part)
        expect(cell(tab, "Device")).not_to_have_text("None")
        self.assertEqual((tab.locator("img").count(), tab.title()), (0, "Pelton"))

        tab.get_by_text(summed["id"]).click()
        expect(tab.locator(".stage.gpu")).to_have_count(1)
        expect(tab.locator(".bar.gpu.succeeded")).to_have_count(1)
        expect(cell(tab, "Steps").first).to_contain_text(
            re.compile("Scan numbers.csv.*group_by=name")
        )
        tab.goto(f"{server.page}#{failed['id']}")
        expect(tab.locator("pre.failed")).to_contain_text("division by zero")

    def test_each_statement_is_one_job_with_its_whole_text(self):
        server = self.serve("--gpu=off")
        link = self.enterContext(server.connect())
        rows(link, "CREATE TABLE kept (n BIGINT)")
        before = len(jobs(server.page))
        long = f"WITH options (n) AS (SELECT 1) SELECT n, '{'x' * 3000}' FROM options"
        statements = ["FROM numbers ORDER BY n", "INSERT INTO kept SELECT n FROM numbers", long]
        for sql in statements:
            rows(link, sql)
        self.assertRaisesRegex(Exception, "nothing", rows, link, "SELECT nothing")
        shown = jobs(server.page)[before:]
        self.assertEqual([job["name"] for job in shown], [*statements, "SELECT nothing"])
        self.assertEqual([job["state"] for job in shown], ["Succeeded"] * 3 + ["Failed"])
        self.assertEqual(metric(server, 'jobs_total{state="failed"}'), 1)
        tab = self.open(f"{server.page}#{shown[0]['id']}")
        expect(cell(tab, "Rows").last).to_have_text("1,000")
        tab.goto(f"{server.page}#{shown[2]['id']}")
        expect(tab.locator("pre")).to_have_text(long)

    def test_a_running_job_is_watched_and_stopped(self):
        server = self.serve("--gpu=off")
        running = self.start_endless(server)
        tab = self.open(server.page)
        tab.locator("tr", has_text="Running").get_by_role("link").click()
        tab.evaluate("getSelection().selectAllChildren(document.querySelector('pre'))")
        read = cell(tab, "Rows read").first
        for _ in range(2):
            expect(read).not_to_have_text(read.inner_text())
        self.assertEqual(tab.evaluate("getSelection().toString()"), ENDLESS)
        tab.get_by_role("button", name="Stop").click()
        expect(tab.get_by_role("heading", name="Cancelled")).to_be_visible()
        self.assertRegex(str(running.exception()), "(?i)cancel|killed")

    def test_only_the_page_and_the_command_can_stop_a_job(self):
        server = self.serve("--gpu=off")
        running = self.start_endless(server)
        expect(self.open(server.page).get_by_role("button", name="Stop")).to_be_visible()
        job = jobs(server.page)[-1]["id"]
        stop = server.page + "stop"
        self.assertEqual(fetch(stop, job.encode())[0], 403)
        self.assertEqual(fetch(stop, b"", Host="pelton.invalid", **{"X-Pelton-Stop": job})[0], 403)
        asking = urllib.request.Request(
            stop, method="OPTIONS", headers={"Origin": "http://a.invalid"}
        )
        with self.assertRaises(urllib.error.HTTPError) as refused:
            urllib.request.urlopen(asking)
        self.assertNotIn("Access-Control-Allow-Origin", refused.exception.headers)
        self.assertFalse(running.done())

        command = [PELTON, "jobs", f"--server={server.page}", "--format=csv"]
        self.assertIn(f"{job},running", subprocess.check_output(command, text=True))
        subprocess.run([*command, "kill", job], check=True)
        self.assertIsNotNone(running.exception())

    def test_a_job_is_found_among_many_and_the_place_is_kept(self):
        server = self.serve("--gpu=off")
        link = self.enterContext(server.connect())
        for number in range(60):
            rows(
                link,
                f"SELECT {number} AS {'odd' if number % 2 else 'even'}_one, 'a long text to read'",
            )
        tab = self.open(server.page, viewport={"width": 640, "height": 400})
        tab.get_by_label("Search").fill("ODD_one")
        expect(cell(tab, "Job")).to_have_count(30)
        self.assertGreater(cell(tab, "Statement").first.bounding_box()["width"], 500)
        self.assertLessEqual(tab.evaluate("document.documentElement.scrollWidth"), 640)
        link_to_last = cell(tab, "Job").last.get_by_role("link")
        link_to_last.scroll_into_view_if_needed()
        link_to_last.click()
        expect(tab.locator("pre")).to_contain_text("SELECT 1 AS")
        tab.go_back()
        expect(link_to_last).to_be_in_viewport()
        tab.get_by_label("State").select_option("Failed")
        expect(cell(tab, "Job")).to_have_count(0)

    def test_a_schedulers_stages_shuffles_spills_and_failures(self):
        _, _, page, client = self.cluster("--memory=1M")
        groups = "SELECT count(*) FROM (SELECT DISTINCT value % 299993 FROM range(300000))"
        for sql in [groups, "SELECT 1 / n FROM 'open/numbers.csv'"]:
            subprocess.run([*client, sql], cwd=self.folder, capture_output=True)
        grouped, failed = jobs(page)

        tab, stages = self.open(f"{page}#{grouped['id']}"), grouped["stages"]
        expect(tab.locator(".stage")).to_have_count(len(stages))
        expect(tab.locator("path")).to_have_count(len(stages) - 1)
        expect(tab.locator(".bar")).to_have_count(sum(len(own["attempts"]) for own in stages))
        expect(cell(tab, "Rows").first).to_have_text("300,000")
        expect(cell(tab, "Shuffled").first).to_contain_text("MiB")
        tab.goto(f"{page}#{failed['id']}")
        expect(cell(tab, "Cause").first).to_contain_text("by zero")

        families = text_string_to_metric_families(fetch(page + "metrics")[1])
        samples = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
        self.assertEqual(samples["pelton_jobs_total", "failed"], 1)
        self.assertEqual(samples["pelton_workers",], 1)
        self.assertGreater(samples["pelton_spilled_bytes_total",], 1 << 20)

    def test_it_says_what_is_lost_missing_or_stale(self):
        scheduler, worker, page, _ = self.cluster()
        tab = self.open(page)
        expect(cell(tab, "Threads")).to_have_count(1)
        worker.kill()
        expect(tab.locator("section", has_text="Lost workers")).to_contain_text("127.0.0.1:")
        tab.goto(page + "#1")
        expect(tab.locator("main")).to_contain_text("no such job")
        scheduler.send_signal(signal.SIGSTOP)
        expect(tab.get_by_role("status")).to_contain_text("may be out of date")
        scheduler.send_signal(signal.SIGCONT)
        expect(tab.get_by_role("status")).to_be_empty()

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
        self.assertEqual(fetch(page + "stop", b"", **{"X-Pelton-Stop": "1"})[0], 401)
        tab = self.open(page.replace("//", f"//me:{TOKEN}@"))
        expect(tab.locator("main")).to_contain_text("Workers")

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
