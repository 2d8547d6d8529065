package main

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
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

func printCSV(out io.Writer, result *pgconn.ResultReader) error {
	w := csv.NewWriter(out)
	err := eachLine(result, w.Write)
	w.Flush()
	return cmp.Or(err, w.Error())
}

func printJSONLines(out io.Writer, result *pgconn.ResultReader) error {
	w, fields := bufio.NewWriter(out), result.FieldDescriptions()
	members := make([]string, len(fields))
	for result.NextRow() {
		for i, text := range result.Values() {
			members[i] = jsonString(fields[i].Name) + ":" + jsonValue(fields[i].DataTypeOID, text)
		}
		if _, err := fmt.Fprintf(w, "{%s}\n", escapeControls([]byte(strings.Join(members, ",")))); err != nil {
			return err
		}
	}
	return w.Flush()
}

// jsonValue gives a number wider than 32 bits as a string, so that no reader rounds it.
func jsonValue(oid uint32, text []byte) string {
	if text == nil {
		return "null"
	}
	switch oid {
	case pgtype.BoolOID:
		return fmt.Sprint(string(text) == "t")
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.JSONOID, pgtype.JSONBOID:
		if compact, err := json.Marshal(json.RawMessage(text)); err == nil { // NaN and Infinity are not JSON
			return string(compact)
		}
	}
	return jsonString(string(text))
}

func jsonString(text string) string {
	quoted, _ := json.Marshal(text) // no string fails
	return string(quoted)
}
