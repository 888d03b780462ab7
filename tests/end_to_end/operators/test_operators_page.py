from tools.project.operators_page import PAGE, page_text


def test_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page_text(), (
        "run python -m tools.project.operators_page"
    )
