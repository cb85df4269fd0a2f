import pytest
from PIL import Image

from lookalike.core.exceptions import DataError
from lookalike.datasets import Catalogue, load_dataset


@pytest.mark.parametrize("last_note", ["ok", '"ok"', 'a pipe of 12"'])
def test_an_unclosed_quote_names_its_line_however_it_ends(tmp_path, last_note):
    lines = ["path,label,note", "a.jpg,a,ok", 'b.jpg,b,"Best', "c.jpg,c,ok", f"d.jpg,d,{last_note}"]
    (table := tmp_path / "table.csv").write_text("\n".join(lines) + "\n")
    with pytest.raises(DataError, match="line 3: a quote is not closed"):
        load_dataset(table)


def test_a_quoted_cell_may_span_lines(tmp_path):
    note = 'Soft, warm, 12" long.\nWash, dry, fold.'
    quoted = note.replace('"', '""')
    (table := tmp_path / "table.csv").write_text(
        f'path,label,note\na.jpg,a,"{quoted}"\nb.jpg,b,5" nail'
    )
    assert [listing.metadata["note"] for listing in Catalogue(table).listings] == [note, '5" nail']


def test_compared_pairs_are_cropped_to_their_boxes(cli, model, products, tmp_path):
    photo, boxes = products / "unseen/product-20/00.jpg", [(0, 0, 90, 90), (100, 60, 200, 200)]
    cells = [" ".join(map(str, box)) for box in boxes]
    (table := tmp_path / "pairs.csv").write_text(
        f"a,b,box_a,box_b\n{photo},{photo},{','.join(cells)}"
    )
    (row,) = cli("compare", "--pairs", table, "--model", model.directory, "--json").rows
    assert row["distance"] == model.compare(*map(Image.open(photo).crop, boxes)).distance > 0
