package main

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/indexerd/indexerd/internal/rowjson"
)

// A resultFormat prints rows as they arrive.
type resultFormat func(out io.Writer, result *pgconn.ResultReader) error

var resultFormats = map[string]resultFormat{"table": printTable, "csv": printCSV, "json": printJSONLines}

// eachLine passes on the column names and then each row, with NULL as "".
func eachLine(result *pgconn.ResultReader, write func(cells []string) error) error {
	var cells []string
	for _, field := range result.FieldDescriptions() {
		cells = append(cells, field.Name)
	}
	err := write(cells)
	for err == nil && result.NextRow() {
		for i, text := range result.Values() {
			cells[i] = string(text)
		}
		err = write(cells)
	}
	return err
}

// printTable aligns a page at a time, so that it holds no more than that.
func printTable(out io.Writer, result *pgconn.ResultReader) error {
	const page = 1000
	buffer := bufio.NewWriter(out)
	table, lines := tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0), 0
	err := eachLine(result, func(cells []string) error {
		for i, cell := range cells {
			cells[i] = oneLine(cell)
		}
		_, err := fmt.Fprintln(table, strings.Join(cells, "\t"))
		if lines++; lines%page == 0 {
			return table.Flush()
		}
		return err
	})
	return cmp.Or(err, table.Flush(), buffer.Flush())
}

// printCSV puts an apostrophe before text that a spreadsheet would run as a formula.
func printCSV(out io.Writer, result *pgconn.ResultReader) error {
	w, fields := csv.NewWriter(out), result.FieldDescriptions()
	file, _ := out.(*os.File)
	onTerminal := isTerminal(file)
	err := eachLine(result, func(cells []string) error {
		for i, cell := range cells {
			if formula.MatchString(cell) && !slices.Contains(numberTypes, fields[i].DataTypeOID) {
				cells[i] = "'" + cell
			}
			if onTerminal {
				cells[i] = printable(cells[i])
			}
		}
		return w.Write(cells)
	})
	w.Flush()
	return cmp.Or(err, w.Error())
}

var (
	formula     = regexp.MustCompile(`^[\s\p{Z}\p{C}]*[-=+@－＝＋＠]|^[\t\r]`)
	numberTypes = []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID, pgtype.Float4OID, pgtype.Float8OID}
)

func printJSONLines(out io.Writer, result *pgconn.ResultReader) error {
	w := bufio.NewWriter(out)
	for result.NextRow() {
		row := rowjson.Object(result.FieldDescriptions(), result.Values())
		if _, err := fmt.Fprintf(w, "%s\n", escapeControls(row)); err != nil {
			return err
		}
	}
	return w.Flush()
}
