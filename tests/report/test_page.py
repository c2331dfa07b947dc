"""The report's page, in headless Chromium."""

import json

import pandas as pd
import pytest
from helpers import POOLED, QUICK, ROOT
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.support.ui import Select, WebDriverWait

import made
from made.cli import main

pytestmark = pytest.mark.slow

NAMES = ["</script><img src=x onerror=alert(1)><b>bold</b> $script", "=1+1"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    policies = ["random", {"name": NAMES[0], "planner": "all", "selector": "surrogate"}, {"name": NAMES[1]}]
    (folder / "sweep.json").write_text(json.dumps({"policies": policies}))
    assert (
        main(
            [
                "run",
                f"{folder}/sweep.json",
                *POOLED,
                "systems=[Sm-Y-Zr,Li-Pb-Tl]",
                "episodes=2",
                "budget=6",
                f"out={folder}/a",
            ]
        )
        == 0
    )
    larger = ["systems=[Al-Cu-Ni-Pd,Ag-Al-Cu-Ni-Pd]", "oracle=emt", "policies=[probe-doping]", "max_atoms=8"]
    assert main(["run", *QUICK, *larger, f"out={folder}/b"]) == 0
    others = [f"{folder}/b", f"{ROOT}/tests/fixtures/run-v1-llm"]
    assert main(["report", f"{folder}/a", *others, "--out", f"{folder}/report"]) == 0
    return folder


@pytest.fixture
def page(browser, folder):
    """After each test, the page must have logged nothing and fetched nothing."""
    browser.get("about:blank")
    browser.get_log("performance")
    browser.get(address := (folder / "report/index.html").as_uri())
    WebDriverWait(browser, 30, 0.05).until(lambda _: find(browser, "#episodes[data-shown]"))
    yield browser
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in urls if not url.startswith(("data:", "about:"))} == {address} and not browser.get_log(
        "browser"
    )


def find(page, selector):
    return page.find_elements("css selector", selector)


def texts(page, selector):
    return [each.text for each in find(page, selector) if each.is_displayed()]


def choose(page, start, system, episode=0):
    policy = next(o.get_attribute("value") for o in find(page, "#policy option") if o.text.startswith(start))
    for key, value in {"policy": policy, "system": system, "episode": episode}.items():
        select = Select(find(page, f"#{key}")[0])
        select.select_by_index([option.get_attribute("value") for option in select.options].index(str(value)))
    WebDriverWait(page, 10, 0.05).until(
        lambda _: find(page, "#episodes")[0].get_attribute("data-shown") == f"{policy}/{system}/{episode}"
    )
    return policy


def test_names_stay_text_in_the_page_and_in_csv(page, folder):
    for name in NAMES:
        assert any(text.startswith(name) for text in texts(page, "#ranking td:first-child"))
        choose(page, name, "Sm-Y-Zr")
    assert not find(page, "td b, img:not([data-name])")
    for path in (folder / "report").glob("*.csv"):
        names = pd.read_csv(path).filter(["policy", "other"]).stack()
        assert not names.str.startswith("=").any() and names.str.startswith("'=1+1").any(), path


def test_the_figures_load_and_the_warning_is_in_sight(page):
    assert [image.get_property("naturalWidth") > 0 for image in find(page, "img")] == [True] * 8
    (warning,) = find(page, "header .warning")
    assert (
        "these runs differ in budget" in warning.text
        and warning.location["y"] < find(page, "#ranking")[0].location["y"]
    )


def test_a_table_sorts_both_ways(page):
    for descending in (True, False):
        find(page, "#ranking th button")[1].click()
        scores = [float(text.split()[0]) for text in texts(page, "#ranking td:nth-child(2)")]
        assert scores == sorted(scores, reverse=descending) and len(set(scores)) > 2


def test_an_episode_shows_its_own_queries_and_structures(page, folder):
    choose(page, NAMES[0], "Li-Pb-Tl", 1)
    queries = made.load_results(folder / "a").queries
    queries = queries[(queries["policy"] == NAMES[0]) & (queries["system"] == "Li-Pb-Tl") & (queries["episode"] == 1)]
    found = queries["formula"][queries["final_discovery"]].tolist()
    assert texts(page, "#queries td:nth-child(2)") == queries["formula"].tolist()
    assert len(find(page, "#hull circle.found")) == len(found) > 1 and len(find(page, "#hull line")) > 6
    find(page, "#queries td button")[-1].click()
    assert texts(page, "#structure-caption")[0].startswith(found[-1]) and len(find(page, "#structure line")) == 12

    before = find(page, "#structure")[0].get_attribute("innerHTML")
    ActionChains(page, duration=20).drag_and_drop_by_offset(find(page, "#structure")[0], 60, 20).perform()
    assert find(page, "#structure")[0].get_attribute("innerHTML") != before

    choose(page, "random", "Li-Pb-Tl")
    find(page, "#only-found")[0].click()
    assert set(texts(page, "#queries td:nth-child(3)")) == {"discovery"} and len(texts(page, "#queries tbody tr")) < 6


def test_every_size_of_system_has_a_view_and_transcripts_open(page):
    for policy, system, words in [
        ("probe-doping", "Al-Cu-Ni-Pd", "Pd"),
        ("probe-doping", "Ag-Al-Cu-Ni-Pd", "Above the hull (eV/atom)"),
        ("planned", "Al-Ni", "Fraction of Ni"),
    ]:
        choose(page, policy, system)
        assert words in texts(page, "#hull text") and "NaN" not in find(page, "#hull")[0].get_attribute("innerHTML")
    find(page, "#transcript > details > summary")[0].click()
    assert (
        "It seems wise." in texts(page, "#transcript pre")[0] and "fallback" in texts(page, "#queries td:last-child")[1]
    )


def test_property_targets_have_a_section_of_their_own(browser, tmp_path):
    assert main(["report", f"{ROOT}/tests/fixtures/run-v2", "--out", str(tmp_path)]) == 0
    browser.get((tmp_path / "index.html").as_uri())
    WebDriverWait(browser, 30, 0.05).until(lambda _: find(browser, "#episodes[data-shown]"))
    assert texts(browser, "#objectives th")[1:4] == ["Hypervolume", "Found", "density (g/cm³)"]
    assert texts(browser, "#objectives td")[:3] == ["Scripted", "230.6", "2.0"]
    assert find(browser, "#objectives img")[0].get_property("naturalWidth") > 0 and not browser.get_log("browser")
    assert texts(browser, "#queries td:nth-child(3)") == ["discovery", "off target", "discovery", "invalid"]
    assert "aluminium 0.25" in texts(browser, "#queries td:last-child")[1]
