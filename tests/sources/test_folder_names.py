import pytest

import feedline as fl
from support.media import encode, picture


@pytest.mark.parametrize("encoding", ["iso8859-1", "euc_jp"])
def test_a_saved_state_does_not_depend_on_how_the_locale_stores_names(
    tmp_path, monkeypatch, encoding
):
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat/\N{DEGREE SIGN}.jpg").write_bytes(encode(picture(9, 8)))
    state = fl.Pipeline(fl.ImageFolder(tmp_path)).state_dict()
    monkeypatch.setattr("sys.getfilesystemencoding", lambda: encoding)
    assert fl.Pipeline(fl.ImageFolder(tmp_path)).state_dict() == state
