import datetime

import pytest

from support import write
from support.documents import with_documents

TOTALS = "SELECT customer, sum(amount) AS total FROM sales GROUP BY 1"
RIGHT = ["customer | total", "Ann | 1230", "Bob | -7.25"]


def query(folder, sql, **settings):
    return with_documents("query_tables", folder, settings=settings, sql=sql)


def rows(folder, sql=TOTALS):
    return [line for line in query(folder, sql).split("\n") if not line.startswith("[")]


@pytest.fixture
def sales(work):
    return write(work / "d/sales.csv", "Customer,Amount\nAnn,1200.50\nBob,-7.25\nAnn,29.5\n").parent


@pytest.mark.parametrize(
    "text",
    [
        "Customer,Amount\nAnn,1200.50\nBob,-7.25\nAnn,29.5\n",
        "\ufeffCustomer;Amount\r\nAnn;1.200,50\r\nBob;-7,25\r\nAnn;29,5\r\n",
        "sep=;\nCustomer;Amount\nAnn;1 200,50 €\nBob;7,25- €\nAnn;29,50 €",
        'Customer,Amount\nAnn,"$1,200.50"\nBob,($7.25)\nann,$29.50\nBob,n/a\n',
        "Customer\tAmount\nAnn\t1'200.50\nBob\t\u22127.25\n\nAnn\t2.95E1\n",
        '"Sales, 2026",\nPrinted on,2026-03-05\n\n'
        "Customer,Amount,Day\nAnn,1200.5,1\nBob,-7.25,2\nAnn,29.5,3",
        "Sales\nCustomer,Amount\nAnn,1200.50\nBob,-7.25\nAnn,29.5\nTotal,1222.75\n\nIn euros\n",
        "Customer,Amount\nAnn,1200.50\nBob,-7.25\nCustomer,Amount\nAnn,29.5\n,1222.75\n",
        "Customer,Amount\nAnn,1200.50\nAnn,29.5\nAnn Total,1230\nBob,-7.25\nSubtotal,-7.25\n"
        "TOTAL (EUR),1222.75\n",
        "Amount,Customer\n1200.50,Ann\n-7.25,Bob\n29.5,Ann\n1222.75,\n",
        "Account,12345\nCurrency,EUR\n\nCustomer,Amount\nAnn,1200.50 kg\nBob,-7.25 kg\nAnn,29.5 kg",
        "Report,,Printed today\nCustomer,Amount,Day\nAnn,1200.5,1\nBob,-7.25,2\nAnn,29.5,3",
        " Customer , Amount \n Ann , 1200.50\nBob, -7.25\nAnn, 29.5,\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_sums(work, text):
    folder = write(work / "d/sales.csv", text).parent
    assert rows(folder) == RIGHT and "Unsure" not in query(folder, TOTALS)


@pytest.mark.parametrize(
    ("text", "total", "doubt"),
    [
        ("Shell,10\nTotal,99\nBP,20", "129", "Row 3 may be a total, and counts too."),
        ("A,10\nB,20\nAll,30", "60", "Row 4 may be a total, and counts too."),
        ("All,90\nA,40\nB,50", "180", "Row 2 may be a total, and counts too."),
        ("A,10\nB,50\nAverage,30", "90", "Row 4 may be a total, and counts too."),
        ("A,10\nB,20\nTotal,30\nMean,15", "45", "The rows below the total in row 4 count too."),
        ("A,10\n\nCosts,\nA,100", "110", "Row 4 may start another table, whose rows count too."),
    ],
)
def test_a_row_that_may_be_no_data_is_a_doubt(work, text, total, doubt):
    folder = write(work / "d/a.csv", f"Name,Amount\n{text}\n").parent
    result = query(folder, "SELECT sum(amount) FROM a")
    assert result.split("\n")[2] == total and f"[Unsure: a.csv: {doubt}]" in result


def test_values_compare_as_people_expect(work):
    text = "Name,Code,Year,At\nMÜLLER,INV 1002,2024,2026-01-31 14:00\nMüller,12E3,2024,2026-01-05\n"
    folder = write(work / "d/a.csv", text + "Cy,,,\n").parent
    january = "at BETWEEN '2026-01-01' AND '2026-01-31'"
    sql = f"SELECT code, at_time FROM a WHERE name = 'müller' AND year LIKE '2024' AND {january}"
    assert rows(folder, sql)[1:] == ["INV 1002 | 14:00:00", "12E3 | 00:00:00"]
    assert (
        rows(folder, "SELECT count(*), 123456789012.34 + 1.01 FROM a")[1] == "3 | 123456789013.35"
    )


def test_files_of_one_name_get_their_folders_names(sales):
    write(sales / "old/sales.csv", "Customer,Amount\nCy,1\n")
    assert rows(sales, "SELECT customer FROM old_sales") == ["customer", "Cy"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Customer;Amount\nAnn;1.200\nBob;7\n", 'row 2 has "1.200", and it is not clear'),
        ("Customer;Amount\nAnn;1.5\nBob;7,5\n", "not clear which is the decimal mark"),
        ("Customer,Amount\nAnn,12\nBob,ask Cy\nAnn,3\n", 'row 3 has "ask Cy", which is no number'),
        ("Customer,Amount\nAnn,$1.2M\nBob,$3M\n", 'row 2 has "$1.2M", which is no plain number'),
        ("Customer,Amount\nAnn,7:30\nBob,8:45\n", "no plain number"),
        ("Customer,Amount\nAnn,a lot\nBob,some\n", "it holds texts"),
        ("Customer,Amount\nAnn,5%\nBob,10\n", "mixes percentages"),
        ("Customer,Amount\nAnn,$12\nBob,€3\n", "it mixes $, €"),
        (
            "Customer,Amount\nAnn,1,200\nBob,7\nCy,8\n",
            "row 2 has more cells than there are headings",
        ),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused_with_its_cause(work, text, cause):
    result = query(write(work / "d/sales.csv", text).parent, TOTALS)
    assert result.startswith("Error: ") and cause in result


def test_a_column_with_a_problem_can_still_be_shown(work):
    folder = write(work / "d/sales.csv", "Customer,Amount\nAnn,12\nBob,ask Cy\nAnn,3\n").parent
    assert rows(folder, "SELECT amount FROM sales WHERE customer = 'bob'") == ["amount", "ask Cy"]


@pytest.mark.parametrize(
    "days",
    [
        "2026-03-05|2026-03-25",
        "05.03.2026|25.3.26",
        "3/5/2026|3/25/2026",
        "5/3/2026|25 March 2026|25/3/2026",
        "Mar 5, 2026|25-Mar-26 0:00",
    ],
)
def test_dates_are_typed(work, days):
    text = "Day;N\n" + "".join(f"{day};1\n" for day in days.split("|"))
    found = rows(write(work / "d/a.csv", text).parent, "SELECT DISTINCT day FROM a ORDER BY 1")
    assert found == ["day", "2026-03-05", "2026-03-25"]


def test_dates_whose_order_nothing_settles_are_not_compared(work):
    folder = write(work / "d/a.csv", "Day,N\n01/02/2026,1\n03/04/2026,2\n").parent
    assert "whether the day comes first" in query(folder, "SELECT max(day) FROM a")


def test_a_workbook_gives_its_exact_values(work):
    book = pytest.importorskip("openpyxl").Workbook()
    sheet = book.active
    sheet.append(["Sales in 2026"]), sheet.merge_cells("A1:D1")
    sheet.append(["Customer", "Amount", "Day", "Order"])
    for name, amount in ("Ann", 1200.5), (None, "29.50"), ("Bob", -7.25):
        sheet.append([name, amount, datetime.date(2026, 3, 5), "007"])
        sheet.cell(sheet.max_row, 2).number_format = "#,##0"
        sheet.cell(sheet.max_row, 3).number_format = "mm/dd/yy"
    sheet.merge_cells("A3:A4")
    sheet.row_dimensions[5].hidden = True
    (work / "d").mkdir()
    book.save(work / "d/Sales.xlsx")
    assert rows(work / "d") == RIGHT and "1 hidden row, and" in query(work / "d", TOTALS)
    assert (
        rows(work / "d", "SELECT max(day) AS d, max(order_) AS o FROM sales")[1]
        == "2026-03-05 | 007"
    )


def test_a_year_of_three_digits_keeps_its_time_of_day(work):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["What", "Day"])
    book.active.append(["typo", datetime.datetime(226, 3, 5, 14, 30)])
    (work / "d").mkdir()
    book.save(work / "d/a.xlsx")
    assert rows(work / "d", "SELECT day, day_time FROM a")[1] == "0226-03-05 | 14:30:00"


def test_whole_numbers_divide_exactly_and_tables_can_be_joined(sales):
    write(sales / "2026 staff.csv", "Name,Count\nAnn,7\n")
    sql = "SELECT count / 2 AS half FROM table_2026_staff JOIN sales ON name = customer LIMIT 1"
    assert query(sales, sql).split("\n") == [
        f"[2026 staff.csv, {sql}]",
        f"[sales.csv, {sql}]",
        "half",
        "3.5",
    ]


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("DELETE FROM sales", "can only be read"),
        ("ATTACH 'sales' AS other", "can only be read"),
        ("VACUUM INTO 'sales'", "can only be read"),
        ("PRAGMA table_info(sales)", "can only be read"),
        ("SELECT 1 FROM sales; DROP TABLE sales", "one statement"),
        ("SELECT load_extension('x') FROM sales", "load_extension"),
        ("SELECT * FROM passages", "names no table. There are:\nsales, 3 rows: customer text"),
        ('SELECT sum("amont") FROM sales', "no such column: amont"),
        (
            "WITH n(i) AS (SELECT 1 FROM sales UNION ALL SELECT i FROM n) SELECT sum(i) FROM n",
            "in 0.2 s",
        ),
    ],
)
def test_a_query_can_only_read_its_tables_and_only_for_a_while(sales, work, sql, said):
    result = query(sales, sql, documents_query_timeout=0.2)
    assert result.startswith("Error: ") and said in result
    assert [path.name for path in work.iterdir()] == ["d"] and rows(sales) == RIGHT


def test_a_long_result_says_that_it_is_cut(work):
    folder = write(work / "d/a.csv", "Name,N\n" + "x,1\n" * 500).parent
    assert len(rows(folder, "SELECT * FROM a")) == 201
    assert "more than the 200 rows" in query(folder, "SELECT * FROM a")
    assert "more rows than fit" in query(folder, "SELECT * FROM a", llm_context_window=1500)


def test_a_changed_file_is_queried_as_it_is_now(sales):
    assert rows(sales) == RIGHT
    write(sales / "sales.csv", "Customer,Amount\nCy,1\n")
    assert rows(sales) == ["customer | total", "Cy | 1"]


def test_a_table_that_is_unreadable_or_empty_says_so(work):
    folder = write(work / "d/sales.csv", "Customer,Amount\nMüller,1".encode("cp1252")).parent
    assert "Not searched: sales.csv: it is not UTF-8" in query(folder, TOTALS)
    write(folder / "sales.csv", "Customer,Amount\n")
    assert rows(folder) == ["No row fits the query."]


@pytest.mark.parametrize(
    "text",
    [
        ",city,address\nAnn,Leeds,12 High St\nBob,York,3 Low Rd\nCy,Hull,4 Elm St\n",
        "Name,Name,Home,Home\nFirst,Last,City,Land\nA,B,C,D\nE,F,G,H\nI,J,K,L\n",
        ",Plan,Actual\nRegion,EUR,EUR\nN,1,2\nS,3,4\nW,7,9\n",
        "day,what,cost\n2026-01-01,Rent,100\n2026-01-02,Food,50\n2026-01-03,,150\n",
        "month,sold,margin\nJan,100,10%\nFeb,200,20%\nMar,50,5%\nTotal Q1,350,17%\n",
        "name,tag,tag\nAnn,red,blue\nBob,red,green\nCy,x,y\n",
        "id,item,price\n1,Tea,3.50\n2,Rice,4.00\n3,Dim sum,9.00\n",
        "firm,orders,value\nAcme,1,100\nTotal Energies,1,250\nZed,4,50\n",
    ],
)
def test_rows_of_data_are_told_from_headings_and_totals(work, text):
    folder = write(work / "d/a.csv", text).parent
    assert rows(folder, "SELECT count(*) FROM a")[1] == "3"


@pytest.mark.parametrize("label", ["Total", "Grand total:", "TOTAL 2026"])
def test_a_total_beside_a_mean_is_left_out(work, label):
    text = f"item,sold,price\nTea,2,3.00\nRice,5,4.00\n{label},7,3.50\n"
    assert rows(write(work / "d/a.csv", text).parent, "SELECT sum(sold) FROM a")[1] == "7"


@pytest.mark.parametrize(
    ("test", "total"),
    [
        ("city LIKE '%m_nchen%'", "3"),
        ("city LIKE 'münchen'", "3"),
        ("lower(city) = 'örebro' COLLATE BINARY", "4"),
        ("upper(city) = 'MÜNCHEN' COLLATE BINARY", "3"),
        ("city LIKE '[a*]'", "8"),
    ],
)
def test_case_is_ignored_in_every_alphabet(work, test, total):
    folder = write(
        work / "d/a.csv", "city,n\nMÜNCHEN,1\nMünchen,2\nÖrebro,4\n[a*],8\na,16\n,32"
    ).parent
    assert rows(folder, f"SELECT sum(n) FROM a WHERE {test}")[1] == total


@pytest.mark.parametrize(
    "sql", ["SELECT sum(iif(item != 'x', price, 0)) FROM a", "SELECT item, price FROM a ORDER BY 2"]
)
def test_a_roundabout_calculation_with_a_text_is_a_doubt(work, sql):
    folder = write(work / "d/a.csv", "item,price\na,9\nb,100\nc,tbd\n").parent
    assert "[Unsure: The column price is text" in query(folder, sql)


def test_phone_numbers_stay_as_written(work):
    text = "zip,phone\n10001,+4915112345678\n00501,+14155550123\n94105,+442079460000\n"
    folder = write(work / "d/a.csv", text).parent
    assert rows(folder, "SELECT zip, phone FROM a")[2] == "00501 | +14155550123"


def test_a_named_link_is_read_as_its_own_name_says(sales, work):
    (sales / "sales.csv").rename(work / "blob")
    (sales / "sales.csv").symlink_to(work / "blob")
    assert rows(sales / "sales.csv") == RIGHT


def test_a_link_without_an_ending_is_read_as_its_file(sales, work):
    (work / "sales").symlink_to(sales / "sales.csv")
    assert rows(work / "sales") == RIGHT


def test_a_workbook_does_not_add_up_different_currencies(work):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["What", "Cost"])
    for row, currency in enumerate("$€", 2):
        book.active.append(["item", 10 + row])
        book.active.cell(row, 2).number_format = f'"{currency}"0.00'
    book.save(work / "a.xlsx")
    assert "it mixes $" in query(work / "a.xlsx", "SELECT sum(cost) FROM a")
