"""The page of plait report in headless Chromium. Screenshots go to the build's tests/report/."""

import json
import tempfile
import unittest

from browser import Browser
from cli.command import BUILD
from record.jobs import rewrite
from staging import HOSTILE_SHOWN, StagedTest

# The middle of the pixels of a canvas that have a colour, as shares of its width and height.
FIND_COLOUR = """(selector, name, [left, top, right, bottom]) => {
    const canvas = document.querySelector(selector);
    const wanted = parseInt(getComputedStyle(canvas).getPropertyValue(`--${name}`).slice(1), 16);
    const {data, width, height} =
        canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    const found = [];
    for (let at = 0; at < data.length; at += 4) {
        const colour = data[at] << 16 | data[at + 1] << 8 | data[at + 2];
        const [x, y] = [at / 4 % width / width, at / 4 / width / height];
        const isWithin = x >= left && x <= right && y >= top && y <= bottom;
        if (isWithin && data[at + 3] === 255 && colour === wanted) {
            found.push([x, y]);
        }
    }
    const middle = axis => found.map(point => point[axis]).sort((a, b) => a - b)[found.length >> 1];
    return found.length > 0 ? [middle(0), middle(1)] : null;
}"""

# The news may take several frames. Listeners hear it in the order that they were made.
LISTEN_FOR_DARK = """void (window.darkened = new Promise(resolve => {
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => resolve());
}))"""


class Page(StagedTest):
    @classmethod
    def setUpClass(cls):
        profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        cls.addClassCleanup(profile.cleanup)
        cls.browser = Browser(profile.name)
        cls.addClassCleanup(cls.browser.close)

    def open(self, folder, **look):
        self.page = self.scratch / f"{folder.name}.html"
        self.plait("report --html", self.page, folder)
        self.browser.open(self.page, **look)
        self.assert_sound()

    def assert_sound(self):
        """Nothing has failed, been fetched, or spilled over the side."""
        browser = self.browser
        self.assertIsNone(browser.evaluate("document.querySelector('.broken')?.textContent"))
        self.assertEqual(browser.seen("Runtime.exceptionThrown"), [])
        logged = [event["entry"] for event in browser.seen("Log.entryAdded")]
        self.assertEqual([entry for entry in logged if entry["level"] == "error"], [])
        fetched = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
        self.assertEqual(fetched, [self.page.as_uri()])
        self.assertTrue(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"))

    def keep_screenshot(self):
        self.browser.screenshot(BUILD / "tests/report" / self.page.with_suffix(".png").name)

    def place_of(self, colour, canvas, within=(0, 0, 1, 1)):
        return self.browser.evaluate(f"({FIND_COLOUR})(...{json.dumps([canvas, colour, within])})")

    def tip(self, canvas, x, y):
        self.browser.mouse("mouseMoved", canvas, x, y)
        return self.browser.text("#tip")

    def test_a_stall_shows_the_verdict_first_and_who_waits(self):
        self.open(self.stage("absent"))
        self.assertRegex(self.browser.text("main"), r"^absent: rank 3 on host node001, pid 4003\n")
        self.assertRegex(self.browser.text("#doing"), r"ranks 0-2\s+in .*; waiting for rank 3")
        wait = self.place_of("warn", "#chosen")
        self.assertIn("waits for rank 3 in allreduce 65, 40 s so far", self.tip("#chosen", *wait))
        self.keep_screenshot()

        self.browser.mouse("mousePressed", "#chosen", 0.16, 0.3)
        self.browser.mouse("mouseReleased", "#chosen", 0.166, 0.3)
        self.assertIsNone(self.place_of("warn", "#chosen"), "a drag zooms in before the stall")
        self.assert_sound()

    def test_a_late_rank_stands_out_among_a_thousand(self):
        self.open(self.stage("late", 1000))
        self.assertRegex(self.browser.text("main"), "^slow-rank: rank 501 ")
        self.assertLess(self.browser.evaluate("document.body.scrollHeight"), 2200)
        self.assertLess(self.page.stat().st_size, 2e6)
        bar = self.place_of("alarm", "#lateness canvas")
        self.assertIn("rank 501 on node062: 33.3 ms late", self.tip("#lateness canvas", *bar))
        self.assertAlmostEqual(self.place_of("alarm", "#everyone")[1], 0.501, delta=0.02)
        self.assertRegex(self.tip("#chosen", 0.02, 0.3), "^rank 501 ")
        self.keep_screenshot()

        self.browser.evaluate("document.querySelector('#find').focus()")
        self.browser.send("Input.insertText", text="node077")
        self.assertEqual(self.tip("#chosen", 0.02, 0.12), "rank 616 on node077")
        self.assert_sound()

    def test_a_slow_path_is_ringed_in_the_heat_map(self):
        self.open(self.stage("slow-link", 256), scheme="dark")
        self.assertIn("10 Gbit/s, usually 100 Gbit/s", self.browser.text("#links table"))
        ring = self.place_of("alarm", "#links canvas", within=(0.26, 0.07, 1, 0.88))
        tip = self.tip("#links canvas", *ring)
        self.assertEqual(tip, "node016 → node017\n10% of its usual rate")
        self.keep_screenshot()

    def test_a_rate_that_only_swings_raises_no_alarm(self):
        folder = self.stage("healthy")
        for record in folder.iterdir():
            rewrite(record, lambda line: line | {"rate": 1} if line["line"] == "path" else line)
        self.open(folder)
        self.assertIn("0% of its usual rate", self.tip("#links canvas", 0.72, 0.16))
        self.assertIsNone(self.place_of("alarm", "#links canvas", within=(0.26, 0.07, 1, 0.88)))

    def test_it_follows_a_change_from_light_to_dark(self):
        self.open(self.stage("healthy"), width=400)
        self.assertRegex(self.browser.text("main"), "^No verdict")
        background = "getComputedStyle(document.body).backgroundColor"
        self.assertEqual(self.browser.evaluate(background), "rgb(255, 255, 255)")
        self.browser.evaluate(LISTEN_FOR_DARK)
        self.browser.set_scheme("dark")
        self.browser.evaluate("darkened")
        self.assertEqual(self.browser.evaluate(background), "rgb(20, 23, 28)")
        self.assertIsNotNone(self.place_of("series-0", "#sizes canvas"))

    def test_it_says_what_is_missing_and_does_not_call_the_job_healthy(self):
        folder = self.stage("healthy")
        (folder / "2.jsonl").unlink()
        for record in folder.iterdir():
            record.write_text(record.read_text().partition("\n")[0] + "\n")
        self.open(folder)
        self.assertIn("the records are not whole", self.browser.text("#verdicts"))
        self.assertIn("cut short", self.browser.text("#gaps"))

    def test_names_stay_text(self):
        self.open(self.stage("names"))
        self.assertEqual(self.browser.evaluate("document.querySelectorAll('img, #x').length"), 0)
        self.assertIn(f"on host {HOSTILE_SHOWN}, pid", self.browser.text("#verdicts"))
        self.assertIn(f'group "{HOSTILE_SHOWN}"', self.browser.text("#doing"))
        self.assertIn(HOSTILE_SHOWN, self.tip("#chosen", 0.02, 0.9))
        self.assert_harmless(self.browser.text("body").replace("\t", " "))

    def test_nonsense_breaks_no_part(self):
        for seed in range(3):
            with self.subTest(seed):
                self.open(self.stage("scrambled", 24, seed))


if __name__ == "__main__":
    unittest.main()
