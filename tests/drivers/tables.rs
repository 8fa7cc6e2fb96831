use gradlift::drivers::{DecimalMark, Inputs, Table};

use super::{assert_refused, program};

/// The JSON of the parameters, and the remarks.
fn read(
    parameters: &str,
    result: &str,
    tables: impl IntoIterator<Item = Table>,
) -> Result<(String, Vec<String>), gradlift::Error> {
    let (source, mut inputs) = (format!("|{parameters}| {result}"), Inputs::new());
    tables.into_iter().for_each(|table| _ = inputs.table(table));
    let mut context = gradlift::jit::program(&source)?.context();
    let remarks = program(&source).bind(&inputs, &mut context)?;
    Ok((context.run()?.to_string(), remarks))
}

fn read_table(table: Table) -> Result<(String, Vec<String>), gradlift::Error> {
    read("data t: [real], data y: [real]", "(t, y)", [table])
}

fn read_text(text: &str) -> Result<(String, Vec<String>), gradlift::Error> {
    read_table(Table::new("a.csv", text.as_bytes()))
}

const CLEAN: &str = "[[1.0, 2.5], [-0.25, 1200.5]]";

#[test]
fn every_way_of_saving_gives_the_same_numbers() {
    for text in [
        "t,y\n1,-0.25\n2.5,1200.5",
        "\u{feff}t,y\r\n1,-0.25\r\n2.5,1200.5\r\n",
        "t,y\r1,-0.25\r2.5,1200.5\r",
        "sep=;\nt;y\n1;-0,25\n2,5;1200,5\n",
        "t;y\n1;-0,25\n2,5;1.200,5\n",
        "t\ty\n1\t\u{2212}0,25\n2,5\t1\u{a0}200,5\n",
        "t | y\n1 | -.25\n2.5 | 1.2005D3\n",
        "  t     y\n  1  -0.25\n2.5\t1200.5\n",
        "t y\n1 -0,25\n2,5 1200,5\n",
        "# t [s] y (m / s)\n1 -0.25\n# lamp changed\n2.5 1200.5\n",
        "run name   t   y\nfirst 1 -0.25\nsecond 2.5 1200.5\n",
        "\"t\", \"y\"\n\"1\", \"-0.25\"\n\"2.5\",\"1,200.5\"\n",
        "t,y\n1,\"-0,25\"\n\"2,5\",\"1200,5\"\n",
        "Run 7 of y against t, 2 May,,\nt,25,\n,,\nt (s),y / V,\n\n1,-0.25,\n,,\n2.5,1200.5,\n\n",
        ",note,y,t\n0,\"a, b\nc\",-0.25,1\n1,,1200.5,2.5\n",
        "t,y,note\n1,-0.25\n2.5,1200.5,odd\n",
    ] {
        assert_eq!(
            read_text(text).unwrap_or_else(|error| panic!("{text:?}: {error}")),
            (CLEAN.into(), vec![]),
            "{text:?}"
        );
    }
    let wide = "\u{feff}t\ty\n1\t-0.25\n2.5\t1200.5\n".encode_utf16().flat_map(u16::to_le_bytes);
    assert_eq!(read_table(Table::new("a.csv", &Vec::from_iter(wide))).unwrap().0, CLEAN);
    assert_eq!(read_table(Table::new("a.csv", b"t,y (\xb0C)\n1,-0.25\n2.5,1200.5")).unwrap().0, CLEAN);
    let (in_capitals, remarks) = read_text("```\nT,Y\n1,-0.25\n2.5,1200.5\n```").unwrap();
    assert!(in_capitals == CLEAN && remarks[0].contains("`T` and `Y`"));
    let (with_units, remarks) = read_text("t,y\ns,V\n1,-0.25\n2.5,1200.5").unwrap();
    assert!(with_units == CLEAN && remarks[0].contains("row 2"));
}

#[test]
fn no_row_is_dropped_in_silence() {
    for (text, words) in [
        ("Title\n\nt,y (V)\r\n1,2\r\n\r\n2,\r\n", "a.csv, row 6, column `y (V)`: the cell is empty"),
        ("t,y\nNA,NA\n1,2\n", "row 2, column `t`: `NA` is a missing value"),
        ("t,y\n1,2\n#N/A,3\n", "row 3, column `t`"),
        ("t,y\n1,NaN\n2,3\n", "row 2, column `y`"),
        ("t,y\n1,2\n2,3x\n", "row 3, column `y`: `3x` is not a number"),
        ("t,y\n1,2\n2,1e999\n", "not a number"),
        ("t,y\n1,2\nt,y\n3,4\n", "row 3, column `t`"),
        ("t,y\n1,2\n2,3\n2,3,5\n", "row 4: the row has 3 cells"),
        ("t,y,z\n1,2,3\n2,3,4\n2,3\n", "row 4: the row has 2 cells"),
        ("t,y\n1,5,2,5\n2,5,3,5\n", "row 2: the row has 4 cells"),
        ("t,y,note\n1,2,\"open\n2,3,x\n", "row 2: a quote"),
        ("name,t,y\na,1,2\nb,2,3\nTotal,3,5\n", "row 4: the last row looks like a total"),
        ("t;y\n1,5;2\n2.5;3\n", "another decimal mark"),
        ("t,y,y\n1,2,3\n", "columns 2 and 3 are both called `y`"),
        ("t,Y\n1,2\n", "did you mean `Y`?"),
        ("t,y\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("", "empty"),
    ] {
        assert_refused(read_text(text), words);
    }
}

#[test]
fn a_mark_before_three_digits_is_settled_by_the_rest_or_refused() {
    let second = |text| read_text(text).map(|(json, _)| json.split_once("], ").unwrap().1.to_owned());
    assert_eq!(second("t;y\n1;1,234\n").unwrap(), "[1.234]]");
    assert_eq!(second("t\ty\n0,5\t1,234\n").unwrap(), "[1.234]]");
    assert_eq!(second("t,y\n0.5,\"1,234\"\n").unwrap(), "[1234.0]]");
    assert_eq!(second("t,y\n1,1.234\n").unwrap(), "[1.234]]");
    assert_refused(second("t\ty\n1\t1,234\n"), "row 2, column `y`: the mark in `1,234` may be decimal");
    assert_refused(second("t;y\n0,5;1.234\n"), "the mark in `1.234` may be decimal");
    let stated = |mark| read_table(Table::new("a.csv", b"t\ty\n1\t1,234\n").decimal_mark(mark)).unwrap().0;
    assert_eq!([DecimalMark::Point, DecimalMark::Comma].map(stated), ["[[1.0], [1234.0]]", "[[1.0], [1.234]]"]);
}

#[test]
fn columns_take_the_types_of_their_parameters() {
    let parameters = "data n: [int], data is_ill: [bool], data dose: [Option<real>]";
    let read = |first: &str, second: &str| {
        read(parameters, "(n, is_ill, dose)", [first, second].map(|it| Table::new("a.csv", it.as_bytes())))
    };
    let found = read("n,is ill\n3,TRUE\n4.0,0\n", "id,dose\na,NA\nb,2\n").unwrap().0;
    assert_eq!(found, r#"[[3, 4], [true, false], ["None", {"Some": 2.0}]]"#);
    assert_refused(read("n,is ill\n3.5,1\n", "dose\n1\n"), "`3.5` is not a plain whole number");
    assert_refused(read("n,is ill\n3,2\n", "dose\n1\n"), "`2` is not true, false");
    assert_refused(read("n,is ill\n3,1\n", "n,dose\n1,1\n"), "two tables have a column `n`");
}
