import logging

import pytest

from lookalike.core.exceptions import DataError, SettingError
from lookalike.datasets import Catalogue
from lookalike.images import Url

SHOPIFY_ROWS = """\
mug,Mug,"<p>Big,
""blue""</p>",Size,S,'007,4.50,1.00,https://x.test/a.jpg?v=1,1,,active
mug,,,,L,008,6.00,1.00,https://x.test/b.jpg,2,https://x.test/a.jpg?v=1,
mug,,,,,,,,https://x.test/c.jpg,3,,
cap,Cap,,Title,Default Title,C,9.00,,https://x.test/d.jpg,1,,draft
cap,,,,,,,,https://x.test/e.jpg,2,,
hat,Hat,,Title,Default Title,H,9.00,,https://x.test/f.jpg,1,,Archived
pin,Pin,,Title,Default Title,P,1.00,,,,,active
"""
SHOPIFY_HEADERS = (
    "Handle,Title,Text,Option1 Name,Option1 Value,Variant SKU,Variant Price,Cost per item,"
    "Image Src,Image Position,Variant Image,Status\n",
    "URL handle,Title,Text,Option1 name,Option1 value,SKU,Price,Cost per item,"
    "Product image URL,Image position,Variant image URL,Status\n",
)
WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,Sale price,Regular price,Images,Parent,Download 1 URL,\
Attribute 1 name,Attribute 1 value(s)
3,variation,T-R,Tee - Red,1,12,15,https://x.test/red.jpg,id:2,,Colour,Red
2,variable,T,Tee,1,,,"https://x.test/w_3,h_3/t.jpg, https://x.test/back.jpg",,,Colour,"Red, Blue"
4,variation,T-B,Tee - Blue,1,,20,,T,,Colour,Blue
5,variation,T-G,Tee - Gone,0,,1,https://x.test/gone.jpg,T,,Colour,Blue
6,"simple, downloadable",,Song,1,,2,https://x.test/s.jpg,,https://x.test/paid.mp3,,
7,simple,D,Draft,'-1,,2,https://x.test/d.jpg,,,,
"""
GOOGLE_MERCHANT = """\
id\ttitle\timage_link\tadditional_image_link\tadditional_image_link\tprice\tgtin\titem_group_id
001\t12"\thttps://x.test/p.jpg\thttps://x.test/q.jpg,https://x.test/r.jpg\t\t1,299.00 USD\t4006\t
S1\tShirt\thttps://x.test/1.jpg\t\t\t15.00 EUR\t\tS
S2\tShirt\thttps://x.test/2.jpg\t\thttps://x.test/3.jpg\t17.00 EUR\t\tS
"""


@pytest.fixture
def read(tmp_path):
    def read_catalogue(text, **columns):
        (tmp_path / "t.csv").write_text(text)
        return Catalogue(tmp_path / "t.csv", columns)

    return read_catalogue


def get_names(listing):
    return [
        i.text.removeprefix("https://x.test/") if isinstance(i, Url) else i.name
        for i in listing.images
    ]


@pytest.mark.parametrize("header", SHOPIFY_HEADERS)
def test_shopify(read, header, caplog):
    caplog.set_level(logging.INFO)
    catalogue = read(header + SHOPIFY_ROWS)
    (mug,) = catalogue.listings
    assert (mug.label, get_names(mug)) == ("mug", ["a.jpg?v=1", "b.jpg", "c.jpg"])
    assert mug.metadata == {
        "title": "Mug",
        "Text": '<p>Big,\n"blue"</p>',
        "Size": ["S", "L"],
        "sku": ["007", "008"],
        "price": 4.5,
        "max_price": 6.0,
    }
    assert catalogue.unpublished_labels == ["cap", "hat"]
    assert f"Shopify export: label from '{header.split(',')[0]}'" in caplog.text
    assert "1 products without an image" in caplog.text


def test_woocommerce(read):
    tee, song = (catalogue := read(WOOCOMMERCE)).listings
    assert (tee.label, get_names(tee)) == ("T", ["w_3,h_3/t.jpg", "back.jpg", "red.jpg"])
    assert tee.metadata == {
        "title": "Tee",
        "sku": ["T", "T-R", "T-B"],
        "Colour": ["Red", "Blue"],
        "price": 12,
        "max_price": 20,
    }
    assert (song.label, song.metadata) == ("6", {"title": "Song", "price": 2})
    assert catalogue.unpublished_labels == ["D"]


def test_google_merchant(read):
    pan, shirt = read(GOOGLE_MERCHANT).listings
    assert (pan.label, get_names(pan)) == ("001", ["p.jpg", "q.jpg", "r.jpg"])
    expected = {"title": '12"', "sku": "001", "gtin": "4006", "price": 1299, "currency": "USD"}
    assert pan.metadata == expected
    assert (shirt.label, get_names(shirt)) == ("S", ["1.jpg", "2.jpg", "3.jpg"])


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ('path,label\n"a.jpg, b.PNG|c.jpg",x\n', ["a.jpg", "b.PNG", "c.jpg"]),
        ('path,label\n"mug, blue.jpg",x\n', ["mug, blue.jpg"]),
        ("SKU,Image 1,Image 2,Image 3\nx,a.jpg,,b.jpg\n", ["a.jpg", "b.jpg"]),
        ("id,Photo URL,Photo credit\nx,https://x.test/a,me\n", ["a"]),
    ],
)
def test_the_images_of_a_plain_table(read, table, names):
    (listing,) = read(table).listings
    assert (listing.label, get_names(listing)) == ("x", names)


@pytest.mark.parametrize(
    ("heading", "cell", "expected"),
    [
        ("Price", "1.234,50 €", 1234.5),
        ("Price", "$1,234.50", 1234.5),
        ("Price", "1 234,5", 1234.5),
        ("Sale price", "4,50", 4.5),
        ("Price", "on request", "on request"),
        ("Stock", "12", 12),
        ("Weight", "0,25", 0.25),
        ("Shelf", "007", "007"),
        ("EAN", "4006381333931", "4006381333931"),
        ("Supplier ID", "12", "12"),
    ],
)
def test_typed_cells(read, heading, cell, expected):
    actual = read(f"path;{heading}\na.jpg;{cell}\n").listings[0].metadata[heading]
    assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("sku,Main photo,Thumbnail image\nx,a.jpg,b.jpg\n", "'Main photo' or 'Thumbnail image'"),
        ("ID,Product ID,image\n1,2,a.jpg\n", "'ID' or 'Product ID'"),
        ('path,price\na.jpg,"1,234"\n', "line 2: the price '1,234'"),
        ("sku,colour\nx,red\n", "image=HEADING"),
        ("", "empty"),
        (SHOPIFY_HEADERS[0], "no rows"),
    ],
)
def test_an_ambiguous_table_names_the_cause(read, table, message):
    with pytest.raises(DataError, match=message):
        read(table)


def test_columns_can_be_chosen(read):
    table = "Nr,sku,Bild,image,Bezeichnung,Preis\n1,x,a.jpg,b.jpg,Tasse,2.5\n"
    (listing,) = read(table, label="nr", image="Bild", title="Bezeichnung", price="Preis").listings
    assert (listing.label, get_names(listing)) == ("1", ["a.jpg"])
    assert listing.metadata.items() >= {"title": "Tasse", "price": 2.5}.items()
    with pytest.raises(SettingError, match="no column 'foto'"):
        read(table, image="Foto")
    with pytest.raises(SettingError, match="no role"):
        read(table, colour="sku")


@pytest.mark.parametrize(
    ("cell", "expected"), [("4.50E+00", 4.5), ("\uff14.\uff15", 4.5), ("on request", "on request")]
)
def test_an_export_that_a_spreadsheet_rewrote(read, cell, expected):
    (listing,) = read(
        "ID,Type,SKU,Name,Published,Regular price,Images,Attribute 1 value(s),Attribute 1 name\n"
        f"2,simple,T,Tee,1.0,{cell},https://x.test/t.jpg,Red,Colour\n"
    ).listings
    assert (listing.metadata["price"], listing.metadata["Colour"]) == (expected, "Red")
