package abi

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// These spell kinds and expressions in YAML's flow style.

func prim(name string) string { return "{primitive: " + name + "}" }
func ref(name string) string  { return "{type-ref: {name: " + name + "}}" }
func lit(n int) string        { return fmt.Sprintf("{literal: {u64: %d}}", n) }
func path(p string) string    { return "{field-ref: {path: [" + p + "]}}" }
func op(name, left, right string) string {
	return fmt.Sprintf("{%s: {left: %s, right: %s}}", name, left, right)
}

func list(size, element string) string {
	return fmt.Sprintf("{array: {size: %s, element-type: %s}}", size, element)
}

// members pairs names, which may bring further keys, with kinds.
func members(key string, pairs []string) string {
	var parts []string
	for i := 0; i < len(pairs); i += 2 {
		parts = append(parts, fmt.Sprintf("{name: %s, %s: %s}", pairs[i], key, pairs[i+1]))
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

func packed(fields ...string) string {
	return "{struct: {packed: true, fields: " + members("field-type", fields) + "}}"
}

func unpacked(fields ...string) string {
	return "{struct: {fields: " + members("field-type", fields) + "}}"
}

func variants(kind string, pairs ...string) string {
	return "{" + kind + " variants: " + members("variant-type", pairs) + "}}"
}

func enum(tag string, pairs ...string) string { return variants("enum: {tag-ref: "+tag+",", pairs...) }

func document(header string, types ...string) string {
	return "abi: {" + header + "}\ntypes: " + members("kind", types)
}

func compile(variant string, types ...string) (*Decoder, error) {
	f, err := Parse("test.abi.yaml", []byte(document("package: test", types...)), offline)
	if err != nil {
		return nil, err
	}
	return f.Compile("T", variant)
}

var (
	u8     = prim("u8")
	varied = packed("n", u8, "b", list(path("n"), u8))
	blob   = unpacked("n", prim("u32"), "b", list(path("n"), u8))
	either = variants("union: {", "n", prim("u32"), "v", varied)
	rest   = packed("b", list(path("__buffer_size"), u8))
)

// Each case gives JSON, or a part of an error.
var cases = []struct{ name, kind, hex, want string }{
	{"integer limits", packed("a", prim("i8"), "b", prim("u32"), "c", prim("i64"), "d", prim("u64")), "80 ffffffff 0000000000000080 ffffffffffffffff",
		`{"a":-128,"b":4294967295,"c":"-9223372036854775808","d":"18446744073709551615"}`},
	{"half floats", list(lit(5), prim("f16")), "003c 00c1 0100 00fc 017e", `[1,-2.5,5.960464477539063e-08,"-Inf","NaN"]`},
	{"chars", packed("c", prim("char"), "s", list(lit(4), prim("char"))), "41 6869 00 78", `{"c":"A","s":"hi"}`},
	{"rows", list(lit(2), list(lit(2), prim("u16"))), "0100 0200 0300 0400", `[[1,2],[3,4]]`},
	{"negative tag and empty variant", packed("t", prim("i8"), "e", enum(path("t"), "none, tag-value: -1", "null")), "ff", `{"t":-1,"e":{"none":{}}}`},
	{"unknown tag", packed("t", u8, "e", enum(path("t"), "a, tag-value: 0x10", u8)), "0100", "no variant has the tag 1"},
	{"synthetic field", packed("s, type: synthetic, expression: x", "null", "a", u8), "07", `{"a":7}`},
	{"union", packed("u", variants("union: {", "a", u8, "b", prim("u16")), "z", u8), "010209", `{"u":{"a":1,"b":513},"z":9}`},
	{"fields after a sized union", packed("u", variants("size-discriminated-union: {", "a, expected-size: 1", u8, "b, expected-size: 2", prim("u16")), "z", u8),
		"010209", `{"u":{"b":513},"z":9}`},
	{"padding after bytes", unpacked("v", varied, "w", prim("u32"), "z", u8), "01aa 0000 05000000 09", `{"v":{"n":1,"b":"0xaa"},"w":5,"z":9}`},
	{"padding counts from its struct", packed("a", u8, "s", unpacked("b", u8, "c", prim("u16"))), "01 02ff0300", `{"a":1,"s":{"b":2,"c":3}}`},
	{"an enum aligns to its widest", unpacked("t", u8, "e", enum(path("t"), "a, tag-value: 0", u8, "b, tag-value: 1", prim("u32"))), "00ffffff07", `{"t":0,"e":{"a":7}}`},
	{"only fixed fields align a struct", packed("box", unpacked("a", u8, "blob", blob, "z", u8), "amount", prim("u32")), "01000000 01000000 09000000 03 2a000000 00000000",
		`{"box":{"a":1,"blob":{"n":1,"b":"0x09"},"z":3},"amount":42}`},
	{"an empty array is aligned too", packed("s", unpacked("n", u8, "p", list(path("n"), prim("u64")), "m", u8), "z", u8), "00ffffffffffffff 07 09", `{"s":{"n":0,"p":[],"m":7},"z":9}`},
	{"a union of a padded variant", variants("union: {packed: true,", "n", prim("u32"), "blob", blob), "01000000 09000000", `{"n":1,"blob":{"n":1,"b":"0x09"}}`},
	{"a union spans its fixed variant", packed("u", either, "z", u8), "02090900 07", `{"u":{"n":592130,"v":{"n":2,"b":"0x0909"}},"z":7}`},
	{"a union spans its longest variant", packed("u", either, "z", u8), "050102030405 07", `{"u":{"n":50462981,"v":{"n":5,"b":"0x0102030405"}},"z":7}`},
	{"every variant of a union must fit", either, "09000000", "too few bytes"},
	{"the whole buffer", rest, "616263", `{"b":"0x616263"}`},
	{"the buffer from its struct", packed("kind", u8, "note", rest), "01 616263", `{"kind":1,"note":{"b":"0x616263"}}`},
	{"the buffer includes earlier fields", packed("a", prim("u16"), "s", packed("n", u8, "b", list(op("sub", path("__buffer_size"), lit(1)), u8))), "0000 01 6162",
		`{"a":0,"s":{"n":1,"b":"0x6162"}}`},
	{"the inner field wins", packed("n", u8, "s", varied), "02 01aabb", `{"n":2,"s":{"n":1,"b":"0xaa"}}`},
	{"the outer field", packed("n", u8, "s", packed("n", u8, "b", list(path("../n"), u8))), "02 01aabb", `{"n":2,"s":{"n":1,"b":"0xaabb"}}`},
	{"a path through an open struct", packed("s", packed("n", u8, "b", list(path("s, n"), u8))), "01aa", `{"s":{"n":1,"b":"0xaa"}}`},
	{"a jagged element", packed("r", list(lit(2), varied), "x", list(path("r, 0, n"), u8)), "01aa 00 ccdd", `{"r":[{"n":1,"b":"0xaa"},{"n":0,"b":"0x"}],"x":"0xcc"}`},
	{"a missing element", packed("v", varied, "x", list(path(`v, b, "1"`), u8)), "01 00 0000", "does not exist"},
	{"operators", list(op("mod", op("pow", lit(3), lit(4)), op("bit-or", op("lt", lit(1), lit(2)), "{sizeof: {type-name: Date}}")), u8), "0102030405", `"0x01020304"`},
	{"underflow", packed("n", u8, "b", list(op("sub", path("n"), lit(2)), u8)), "01", "sub of 1 and 2"},
	{"overflow", packed("n", prim("u64"), "b", list(op("mul", path("n"), lit(2)), u8)), "0000000000000080", "mul of"},
	{"division by zero", packed("n", u8, "b", list(op("div", lit(2), path("n")), u8)), "00", "div of 2 and 0"},
	{"a huge count", packed("n", prim("u64"), "b", list(path("n"), prim("u16"))), "ffffffffffffff7f", "too few bytes"},
	{"a count of nothings", packed("n", prim("u16"), "b", list(path("n"), list(path("n"), packed()))), "0002", "too few bytes"},

	{"identifiers", packed("k", ref("Pubkey"), "h", ref("thru.common.primitives.Hash")), strings.Repeat("00", 31) + "aa" + strings.Repeat("01", 32),
		`{"k":"taAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAKqq","h":"0x` + strings.Repeat("01", 32) + `"}`},
	{"signature", ref("Signature"), strings.Repeat("ff", 64), `"ts` + strings.Repeat("_", 85) + `z_A"`},
	{"times", packed("t", ref("Timestamp"), "never", ref("Timestamp"), "d", ref("Duration"), "day", ref("Date")),
		"0100000000000000 ffffffffffffff7f 0200000000000000 05000000 ea070000 0102",
		`{"t":"1970-01-01T00:00:01Z","never":"9223372036854775807","d":"2.000000005","day":"2026-01-02"}`},
	{"fixed point, bool and text", packed("f", ref("FixedPoint"), "b", ref("Bool"), "s", ref("Text")), "fbffffffffffffff03 01 0200c3a9", `{"f":"-0.005","b":true,"s":"é"}`},
	{"a length after its text", packed("name_bytes, format: text", list(lit(3), u8), "name_len", u8), "616263 02", `{"name_bytes":"ab","name_len":2}`},
	{"a length beyond its text", packed("s, format: text", packed("length", u8, "bytes", list(lit(3), u8))), "09 610000", `{"s":"a"}`},
	{"formats", packed("j, format: json", list(lit(4), u8), "bad, format: json", list(lit(1), u8), "b, format: base64", list(lit(2), u8), "u, format: base64url", list(lit(2), u8)),
		"5b315d00 7b fbff fbff", `{"j":[1],"bad":"{","b":"+/8=","u":"-_8"}`},

	{"a misspelt primitive", prim("u128"), "", `test.abi.yaml:2: type T: "u128" is not a primitive`},
	{"a missing type", ref("Nope"), "", `has no type "Nope"`},
	{"a cycle", packed("t", ref("T")), "", "contains itself"},
	{"a later field", packed("b", list(path("n"), u8), "n", u8), "", "names no earlier field"},
	{"a float as a count", packed("n", prim("f32"), "b", list(path("n"), u8)), "", "does not lead to an integer"},
	{"equal tags", enum(lit(0), "a, tag-value: 1", u8, "b, tag-value: 1", u8), "", "of its own"},
	{"a giant", list(lit(1<<31), list(lit(1<<31), u8)), "", "larger than 4 GiB"},
}

func TestLayoutsAndPresentation(t *testing.T) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			decoder, err := compile("", "T", c.kind)
			if err == nil {
				root, _, failure := decoder.Decode(unhex(t, c.hex))
				if got := string(root.AppendJSON(nil)); failure == nil && got != c.want {
					t.Errorf("got %s\nwant %s", got, c.want)
				}
				err = failure
			}
			if err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v\nwant %s", err, c.want)
			}
		})
	}
}

func TestTypesThatDoubleAreRefused(t *testing.T) {
	types := []string{"T", ref("T40"), "T0", packed()}
	for i := range 40 {
		half := ref(fmt.Sprint("T", i))
		types = append(types, fmt.Sprint("T", i+1), packed("a", half, "b", half))
	}
	if _, err := compile("", types...); err == nil || !strings.Contains(err.Error(), "parts") {
		t.Errorf("got %v", err)
	}
}

func TestAVariantNeedsNoOtherVariantsTypes(t *testing.T) {
	event := func(other string) string {
		return packed("t", u8, "e", enum(path("t"), "paid, tag-value: 0", packed("n", u8), "proved, tag-value: 1", other))
	}
	decoder, err := compile("paid", "T", event(ref("Missing")))
	if err != nil {
		t.Fatal(err)
	}
	if _, data, err := decoder.Decode([]byte{0, 7}); err != nil || data.String() != `{"n":7}` {
		t.Errorf("got %s, %v", data, err)
	}
	if _, _, err := decoder.Decode([]byte{1}); !errors.Is(err, ErrOtherVariant) {
		t.Errorf("another variant gave %v", err)
	}
	if same, _ := compile("paid", "T, comment: edited", event(u8)); same.Digest != decoder.Digest {
		t.Error("the digest changed with a comment and another variant")
	}
	if other, _ := compile("paid", "T", strings.Replace(event(u8), "n, field-type: "+u8, "n, field-type: "+prim("i8"), 1)); other.Digest == decoder.Digest {
		t.Error("the digest did not change with a field's sign")
	}
	if _, err := compile("payd", "T", event(u8)); err == nil || !strings.Contains(err.Error(), `did you mean "paid"`) {
		t.Errorf("a misspelt variant gave %v", err)
	}
}

func TestAVariantIsLaidOutAsInTheWholeType(t *testing.T) {
	tagged := packed("t", u8, "e", enum(path("t"), "a, tag-value: 0", u8, "b, tag-value: 1", u8))
	kind := packed("s", unpacked("head", tagged, "wide", prim("u32"), "tail", u8), "z", u8)
	for _, variant := range []string{"", "a"} {
		decoder, err := compile(variant, "T", kind)
		if err != nil {
			t.Fatal(err)
		}
		root, _, err := decoder.Decode(unhex(t, "0001ffff 02000000 03ffffff 04"))
		if got := root.Field("z").String(); err != nil || got != "4" {
			t.Errorf("with the variant %q, z is %s: %v", variant, got, err)
		}
	}
}

func TestImports(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd [é] folder")
	in := func(name, pkg string) string { return ref(name + ", package: " + pkg) }
	for name, text := range map[string]string{
		"lib/a.abi.yaml": "\uFEFF" + strings.ReplaceAll(document("package: a, imports: [{type: path, path: ../main.abi.yaml}]", "A", u8), "\n", "\r\n"),
		"b.abi.yaml":     document("package: b", "B", prim("u16")),
		"main.abi.yaml": document("package: main, imports: [{type: path, path: lib/a.abi.yaml}, {type: git, url: x}, {type: onchain, address: there}]",
			"Local", packed("a", in("A", "a"), "b", in("B", "b"), "f", in("Flat", "gone"), "k", ref("Bool")), "Flat", u8, "Remote", in("C", "c"), "Lost", in("D", "d")),
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	f, asked := load(t, filepath.Join(dir, "main.abi.yaml")), 0
	f.library.loader.Published = func(Import) ([]byte, error) {
		asked++
		return []byte(document("package: c", "C", prim("u32"))), nil
	}
	if local, err := f.Compile("Local", ""); err != nil || local.Size != 5 || asked != 0 {
		t.Fatalf("got %+v, %v, after %d reads from the chain", local, err, asked)
	}
	if remote, err := f.Compile("Remote", ""); err != nil || remote.Size != 4 {
		t.Errorf("got %+v, %v", remote, err)
	}
	if _, err := f.Compile("Lost", ""); err == nil || !strings.Contains(err.Error(), "save that ABI beside main.abi.yaml") || asked != 1 {
		t.Errorf("got %v, after %d reads from the chain", err, asked)
	}
}

// randomKind spells a kind whose field-refs may or may not lead anywhere.
func randomKind(r *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	if depth == 0 {
		return pick(u8, u8, prim("i8"), prim("u16"), prim("char"), ref("Text"), ref("Bool"), packed())
	}
	inner := func() string { return randomKind(r, r.IntN(depth)) }
	number := pick(lit(r.IntN(3)), path("n"), path("n"), path("../n"), path("a, n"), path("a, 1"), path("a, 0, n"), op("sub", path("__buffer_size"), path("n")))
	return pick(
		packed("n", u8, pick("a", "a, format: text"), inner(), pick("b", "a_len", "bytes"), inner()),
		unpacked("n", u8, "a", inner(), "b", inner()),
		list(number, inner()),
		enum(number, "x, tag-value: 0", inner(), "y, tag-value: 1", inner()),
		variants("union: {", "x", inner(), "y", inner()),
		variants("size-discriminated-union: {", "x, expected-size: 1", inner(), "y, expected-size: 4", inner()),
	)
}

func TestRandomTypesKeepToTheirBytes(t *testing.T) {
	r, decoded := rand.New(rand.NewPCG(1, 1)), 0
	for range 1000 {
		kind := packed("n", u8, "a", randomKind(r, 3), "b", randomKind(r, 3))
		decoder, err := compile("", "T", kind)
		for i := 0; err == nil && i < 40; i++ {
			data := make([]byte, i)
			for j := range data {
				data[j] = byte(r.IntN(3))
			}
			if _, _, size, err := decoder.decode(data); err == nil {
				if decoded++; size > i || decoder.Size >= 0 && size != decoder.Size {
					t.Fatalf("%s\nhas the size %d, and took %d bytes of %x", kind, decoder.Size, size, data)
				}
			}
		}
	}
	if decoded < 1000 {
		t.Errorf("only %d values were decoded", decoded)
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range cases {
		f.Add(document("package: test", "T", c.kind), unhex(f, c.hex))
	}
	f.Fuzz(func(t *testing.T, text string, data []byte) {
		unavailable := func(string) ([]byte, error) { return nil, os.ErrNotExist }
		file, err := Parse("fuzz.abi.yaml", []byte(text), Loader{Read: unavailable, Published: offline.Published})
		if err != nil {
			return
		}
		decoder, err := file.Compile("T", "")
		if err != nil {
			return
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		root, _, _ := decoder.Decode(data)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > uint64(1<<20+4096*(len(data)+decoder.parts)) {
			t.Errorf("%d bytes took %d to decode", len(data), used)
		}
		root.AppendJSON(nil)
	})
}

func TestAFileOfTooManyValuesIsRefusedBeforeItIsParsed(t *testing.T) {
	text := "abi: {package: big}\ntypes: [" + strings.Repeat("0,", 1_000_000) + "]"
	_, err := Parse("big.abi.yaml", []byte(text), Loader{})
	if err == nil || !strings.Contains(err.Error(), "values") {
		t.Errorf("got %v", err)
	}
}
