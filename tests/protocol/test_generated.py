from tests.protocol.generate import files


def test_the_extensions_types_and_the_reference_match_the_operations():
    for file, text in files().items():
        assert file.read_text(encoding="utf-8") == text, "Run python -m tests.protocol.generate"
