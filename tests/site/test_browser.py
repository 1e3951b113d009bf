import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

TIMEOUT_SECONDS = 60
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium = shutil.which("chromium")
    driver = shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = [*FLAGS.split(), f"user-data-dir={tmp_path_factory.mktemp('profile')}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


@pytest.fixture(scope="module")
def site_url(bundled_site):
    """Serve the real site on a free port of this machine. The search does not work on pages from disk."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=bundled_site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(params=[1400, 360], ids=["desktop", "phone"])
def width(request, browser):
    screen = {"width": request.param, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    return request.param


def find_element(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def wait_until(browser, condition):
    return WebDriverWait(browser, TIMEOUT_SECONDS, 0.05, [StaleElementReferenceException]).until(lambda _: condition())


def click_element(browser, element):
    """Click `element` in the middle of the viewport, where the header cannot cover it."""
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    element.click()


def set_controls(browser, **values):
    for name, value in values.items():
        control = find_element(browser, f"form.controls [name={name}]")
        if control.tag_name == "select":
            Select(control).select_by_value(value)
        else:
            control.send_keys(Keys.CONTROL, "a", Keys.NULL, value or Keys.DELETE)


def get_query(browser):
    return dict(parse_qsl(urlsplit(browser.current_url).query))


def get_visible_names(browser):
    return [link.text for link in browser.find_elements(By.CSS_SELECTOR, "table.stacking td a") if link.is_displayed()]


def test_catalogue_table_filters_and_sorts(browser, built_site, width):
    browser.get((built_site / "models" / "index.html").as_uri())
    for name, value, expected in [
        ("kind", "shifts", ["fields"]),
        ("group", "SU(3)", ["ape", "b6.281", "b6.3", "universal"]),
        ("beta", "6.281", ["ape", "b6.281", "universal"]),
        ("beta", "6.3", ["ape", "b6.3"]),
        ("r", "9", ["ape", "b6.281", "universal"]),
        ("words", "5x3", ["fields"]),
    ]:
        set_controls(browser, **{name: value})
        assert (get_visible_names(browser), get_query(browser)) == (expected, {name: value})
        set_controls(browser, **{name: ""})
    set_controls(browser, r="1", kind="lines")
    for expected in (["b6.281", "b6.3", "ape", "universal"], ["ape", "universal", "b6.3", "b6.281"]):
        click_element(browser, find_element(browser, "#catalogue th:nth-child(4) button"))
        assert get_visible_names(browser) == expected
    assert find_element(browser, "#catalogue output").text == "4 of 5 models"


def test_back_restores_catalogue_filters(browser, built_site, width):
    browser.get((built_site / "models" / "index.html").as_uri())
    set_controls(browser, kind="lines", words="GEVP smeared")
    find_element(browser, "#catalogue td a").click()
    wait_until(browser, lambda: browser.title.startswith("ape"))
    browser.back()
    wait_until(browser, lambda: get_visible_names(browser) == ["ape"])
    assert find_element(browser, "[name=words]").get_property("value") == "GEVP smeared"
    browser.back()
    wait_until(browser, lambda: get_visible_names(browser) == ["ape", "b6.281", "b6.3", "universal"])
    assert get_query(browser) == {"kind": "lines"}


def test_chooser_agrees_with_list_command(browser, site_url, width, cli):
    browser.get(f"{site_url}/index.html")
    for spacing, group, action in [
        ("0.0625", "SU(3)", "wilson"),
        ("0.115", "SU(3)", "wilson"),
        ("0.093", "SU(3)", "other"),
        ("0.1", "SU(2)", "wilson"),
    ]:
        set_controls(browser, spacing=spacing, group=group, action=action, L="24", T="48")
        output = cli("list", "--spacing", spacing, "--group", group, "--action", action, "--dims", "24,24,24,48")
        expected_rows = [line.split() for line in output.partition("The numbers")[0].splitlines()[2:]]
        rows = browser.find_elements(By.CSS_SELECTOR, "#chooser tbody tr")
        assert [row.text.split() for row in rows] == expected_rows
        assert f"    {find_element(browser, '#chooser pre code').text}\n" in output
        assert find_element(browser, "#chooser-legend").text in output
        assert find_element(browser, "#chooser-reason").text.startswith(f"Use {expected_rows[0][0]}.")


def test_back_restores_chooser_answer(browser, site_url, width):
    def get_command():
        return find_element(browser, "#chooser pre code").text

    browser.get(f"{site_url}/index.html?spacing=0.136&L=nonsense")
    initial_command = get_command()
    assert find_element(browser, "[name=L]").get_property("value") == "32"
    set_controls(browser, beta="5.8", group="SU(2)")
    expected = "wilsonzoo apply lines-su2 cfgs -o run --temporal-links multihit --wilson-beta 5.8"
    assert (get_command(), get_query(browser)) == (expected, {"spacing": "0.136", "beta": "5.8", "group": "SU(2)"})
    click_element(browser, find_element(browser, "#chooser td a"))
    wait_until(browser, lambda: browser.title.startswith("lines-su2"))
    browser.back()
    wait_until(browser, lambda: get_command() == expected)
    set_controls(browser, action="other")
    assert get_command() == "wilsonzoo apply ape cfgs -o run"
    browser.execute_script("history.go(-3)")
    wait_until(browser, lambda: get_command() == initial_command)


@pytest.mark.parametrize("spacing", ["", "0", "93"])
def test_chooser_gives_no_command_for_invalid_spacing(browser, site_url, spacing):
    browser.get(f"{site_url}/index.html?spacing={spacing}")
    assert find_element(browser, "#chooser-reason").text == "Enter a lattice spacing from 0.02 to 0.3 fm."
    assert not find_element(browser, "#chooser pre").is_displayed()


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (
            "index.html?group=SU(2)&beta=2.5",
            "wilsonzoo apply lines-su2 cfgs -o run --temporal-links multihit --wilson-beta 2.5",
        ),
        ("models/lines-su3-b6.0.html", "wilsonzoo apply lines-su3-b6.0 cfgs -o run"),
    ],
)
def test_copy_button_copies_first_command(browser, site_url, width, page, expected):
    browser.execute_cdp_cmd("Browser.grantPermissions", {"origin": site_url, "permissions": ["clipboardReadWrite"]})
    browser.get(f"{site_url}/{page}")
    click_element(browser, wait_until(browser, lambda: find_element(browser, "article [data-clipboard-target]")))
    assert browser.execute_script("return navigator.clipboard.readText()").strip() == expected


@pytest.mark.parametrize("query", ["4x4", "4×4", "7x7", "28×28", "5x3"])
def test_search_for_loop_finds_default_shift_model_first(browser, site_url, width, query):
    browser.get(f"{site_url}/index.html")
    if width < 1000:
        find_element(browser, ".md-header__button[for=__search]").click()
    field = find_element(browser, ".md-search__input")
    wait_until(browser, field.is_displayed)
    field.click()
    # One insertion, so that no result for a prefix of `query` appears.
    browser.execute_cdp_cmd("Input.insertText", {"text": query})
    field.send_keys(Keys.END)
    link = wait_until(browser, lambda: find_element(browser, ".md-search-result__link").get_property("href"))
    assert urlsplit(link).path == "/models/shifts-su2-3d-b3.75.html"


@pytest.mark.parametrize(
    "page", ["index.html", "models/index.html", "models/lines-su3-b6.0.html", "models/shifts-su2-3d-b3.75.html"]
)
def test_page_fits_viewport(browser, site_url, width, page):
    """Only tables in folded sections may scroll sideways. Nothing widens the page, even when they are unfolded."""
    browser.get(f"{site_url}/{page}")
    assert (
        browser.execute_script("""return [...document.querySelectorAll("article table:not(details *)")]
        .filter((table) => table.getBoundingClientRect().right > innerWidth || table.scrollWidth > table.offsetWidth)
        .map((table) => table.innerText)""")
        == []
    )
    browser.execute_script("for (const details of document.querySelectorAll('details')) details.open = true")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert browser.execute_script("return [...document.images].every((image) => image.naturalWidth > 0)")
