"""The page in a real browser, and the tables in a real LaTeX."""

import subprocess

import pytest
from playwright.sync_api import sync_playwright

import kdbench
from made_up import AWKWARD, ages, bring
from support import in_process, program


@pytest.fixture(scope="module")
def folder(brains, tmp_path_factory):
    """An imported grid with awkward names, and a real search."""
    folder = tmp_path_factory.mktemp("page")
    work = folder / "work"
    bring(ages({"regression": 6, "good": 3} | dict.fromkeys(AWKWARD, 9), ("a", "b")), work, "a_&")
    options = {"methods": "regression,ldl", "trials": 4, "settings": {"training.epochs": 4}}
    in_process(kdbench.run, "brain-age-demo", brains, workspace=work, **options)
    for name in ("page.html", "tables.tex"):
        kdbench.leaderboard(output=folder / name, published=True, workspace=work)
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        yield driver.chromium.launch(executable_path=program("chromium"), args=offline)


@pytest.fixture(params=[1280, 375])
def page(browser, folder, request):
    page = browser.new_page(viewport={"width": request.param, "height": 800}, offline=True)
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda sent: requests.append(sent.url))
    page.goto((folder / "page.html").as_uri())
    yield page
    assert not complaints
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    page.close()


def test_it_sorts_filters_and_keeps_names_as_text(page):
    table = page.locator("#suite-1 .standings")

    def column(selector):
        return [text.removesuffix("‡") for text in table.locator(selector).all_inner_texts()]

    assert set(column("tbody th")) == {"regression", "good", *AWKWARD}
    assert page.locator("b, script").count() == 1
    assert set(AWKWARD) < set(page.locator("#suite-1 svg text").all_text_contents())
    for reverse in (False, True):
        table.get_by_role("button", name="diff.").click()
        *differences, baseline, other = column("tr:first-child td:nth-child(5)")
        assert (baseline, other) == ("", "")
        assert differences == sorted(differences, key=float, reverse=reverse)
    page.locator("#suite-1 input").fill("BETTER")
    assert column("tbody:visible th") == ["good", "good"]


def test_a_row_opens_to_its_parameters_and_command(page):
    line = page.locator("#suite-2 .standings tbody", has=page.get_by_role("button", name="ldl"))
    assert "Command" not in line.inner_text()
    line.get_by_role("button").click()
    shown = line.inner_text()
    assert "Tuned on fold 2" in shown
    assert "kdbench run brain-age-demo --data DATA" in shown
    assert "--methods ldl --backbones sfcn-slim" in shown
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def test_it_follows_the_theme(page):
    def shade(selector, name):
        colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{name}")
        return int(colour[4:].partition(",")[0])

    assert shade("body", "backgroundColor") > 200 > 50 > shade("svg text", "fill")
    page.emulate_media(color_scheme="dark")
    assert shade("body", "backgroundColor") < 50 < 200 < shade("svg text", "fill")
    page.click("#theme")
    assert shade("body", "backgroundColor") > 200


def test_it_has_every_figure_and_no_name_or_path(folder, brains):
    text = (folder / "page.html").read_text()
    titles = ["Differences from", "Predicted against true age", "Learning curves", "Search history"]
    assert all(title in text for title in [*titles, "Importance of", "as reported by Yang"])
    assert not [part for part in ("person-", "scan-", "sub-", str(folder.parent)) if part in text]


def test_the_latex_compiles_and_keeps_names_as_text(folder):
    (folder / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}"
        r"\begin{document}\input{tables}\end{document}"
    )
    words = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "paper"]
    compiled = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stdout
    assert "Overfull" not in compiled.stdout
    text = subprocess.check_output([program("pdftotext"), folder / "paper.pdf", "-"], text=True)
    assert all(part in text for part in ("<b>a", "b & 100%</b>", "=1+1", "--{{7*7}}"))
