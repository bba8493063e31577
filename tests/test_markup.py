import pandas as pd

from lpcsm.reporting.markup import as_page, escape, table
from lpcsm.reporting.tables import write_csv


def test_users_text_stays_text(tmp_path):
    text = "<script>x</script> | *a* ![b](figures/c.png) &amp; `d`"
    page = as_page(table(["Source"], [[escape(text)]]), tmp_path, "")
    assert "<td>&lt;script&gt;x&lt;/script&gt; | *a* ![b](figures/c.png) &amp;amp; `d`</td>" in page
    write_csv(pd.DataFrame({"source": ["=1+1", "a"], "gain": [-1.0, 2.0]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "source,gain\n'=1+1,-1.0\na,2.0\n"
