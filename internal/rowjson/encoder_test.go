package rowjson

import (
	"bytes"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

func TestEveryByteIsEscapedWhereverItStands(t *testing.T) {
	for c := range 256 {
		for at := range 19 {
			text := bytes.Repeat([]byte("a"), 19)
			text[at] = byte(c)
			got, want := Append(nil, pgtype.TextOID, text), appendQuoted(nil, text)
			if !bytes.Equal(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	}
}

func TestAnEncodersObjectsOutlastTheNextOnes(t *testing.T) {
	fields := []pgconn.FieldDescription{{Name: "n", DataTypeOID: pgtype.Int4OID}, {Name: `a"b`, DataTypeOID: pgtype.TextOID}}
	e := NewEncoder(fields, []int{0, 1})
	var got, want [][]byte
	for i := range 500 {
		// Escapes make an object outgrow the room that was kept for it.
		texts := [][]byte{nil, []byte(strings.Repeat("\x01x", i*i%700))}
		got = append(got, e.Object(texts))
		want = append(want, Object(fields, texts))
	}
	for i := range got {
		if !bytes.Equal(got[i], want[i]) {
			t.Fatalf("object %d is %.100s", i, got[i])
		}
	}
}
