package config

import (
	"fmt"
	"strings"
	"testing"
)

const threeSources = "sources: {a: {type: plugin, start: 1}, b: {type: plugin, start: 2}, c.1: {type: plugin}}\n"

func TestEachSourceGetsAStream(t *testing.T) {
	c := parse(t, threeSources+`
streams:
  moves:
    source: [a, b, c.1]
    table: all_moves
    end: 50
    events: {address: x, name: Move}
    per_source:
      b: {end: 60, events: {address: y, kind: call}}
      c.1: {start: 3, end: "${UNSET:-}", events: {address: "${UNSET:-}"}}
`)
	var got []string
	for _, s := range c.Streams {
		selector := []string{s.Events.Get("address").Text(), s.Events.Get("name").Text(), s.Events.Get("kind").Text()}
		got = append(got, fmt.Sprintf("%s %s %s %s-%d %s", s.Name, s.Table, s.Source, s.Start, *s.End, selector))
	}
	equal(t, got, []string{
		"moves_a all_moves_a a 1-50 [x Move ]",
		"moves_b all_moves_b b 2-60 [y Move call]",
		"moves_c_1 all_moves_c_1 c.1 3-50 [x Move ]",
	})
	equal(t, namesOf(c.Views), []string{"all_moves"})
}

// A digest that changed would restart a stream, and make its dependants wait, for an edit to another chain.
func TestAMemberIsTheStreamThatItStandsFor(t *testing.T) {
	several := parse(t, threeSources+"streams: {m: {source: [a, b], state: {x: 1, y: 2}, per_source: {b: {start: 5, state: {y: 3}}}}}")
	single := parse(t, threeSources+"streams: {m_a: {source: a, state: {x: 1, y: 2}}, m_b: {source: b, start: 5, state: {x: 1, y: 3}}}")
	for i, s := range single.Streams {
		equal(t, several.Streams[i].At.Digest(), s.At.Digest())
	}
}

func TestWhereRelationsLead(t *testing.T) {
	c := parse(t, threeSources+`
streams:
  pairs: {source: [a, b], table: all_pairs, events: {}}
  swaps:
    source: [a]
    events: {}
    relations:
      pair: {column: x, references: pairs.x, reverse: swaps}
      bridged: {column: [x, chain], references: [pairs.x, pairs._source], reverse: arrivals}
      total: {column: x, references: totals.x, reverse: swaps}
      local: {column: _source, references: totals.x}
  near: {source: b, events: {}, relations: {pair: {column: x, references: pairs.x}}}
  far: {source: c.1, events: {}, relations: {pair: {column: x, references: pairs.x}}}
rollups:
  totals: {inputs: {from: swaps, by: {x: x}}, relations: {pair: {column: x, references: pairs.x}}}
`)
	var got []string
	for _, table := range c.tables() {
		for _, r := range table.relations {
			got = append(got, strings.TrimSpace(fmt.Sprint(table.Name, ".", r.Name, " ", r.Columns, r.References, " ", r.Reverse)))
		}
	}
	equal(t, got, []string{
		"swaps_a.pair [x] [pairs_a.x] swaps",
		"swaps_a.bridged [x chain] [all_pairs.x all_pairs._source]",
		"swaps_a.total [x] [totals.x]",
		"near.pair [x] [pairs_b.x]",
		"far.pair [x] [all_pairs.x]",
		"totals.pair [x] [all_pairs.x]",
		"swaps.pair [x _source] [all_pairs.x all_pairs._source] swaps",
		"swaps.bridged [x chain] [all_pairs.x all_pairs._source] arrivals",
		"swaps.total [x] [totals.x] swaps",
		"swaps.local [_source] [totals.x]",
	})
}

func TestMistakesInAListOfSources(t *testing.T) {
	for text, want := range map[string]string{
		"source: []":     "5: streams.m.source: is empty",
		"source: [a, d]": `5: streams.m.source[1]: there is no source "d"`,
		"source: [a, a]": "5: streams.m.source[1]: a is in the list twice",
		"source: a\n    per_source: {a: {start: 1}}":                                                    "6: streams.m.per_source: needs a list of sources",
		"source: [a]\n    per_source: {b: {start: 1}}":                                                  `6: streams.m.per_source.b: "b" is not among the stream's sources`,
		"source: [a]\n    per_source: {a: {where: x}}":                                                  "6: streams.m.per_source.a.where: unknown key",
		"source: [a]\n    per_source: {a: {start: -1}}":                                                 "6: streams.m.per_source.a.start: must be a height",
		"source: [b]\n    per_source: {b: {end: 1}}":                                                    "6: streams.m.per_source.b.end: 1 is before the start, 2",
		"source: [a]\n    per_source: {a: {events: x}}":                                                 "6: streams.m.per_source.a.events: must be a mapping",
		"source: [a]\n    per_source: {a: {state: {}}}":                                                 "6: streams.m.per_source.a.state: a stream has events or state",
		"source: [a]\n    columns: {_source: data.x}":                                                   "6: streams.m.columns._source: _source is the name of a system column",
		"source: [a]\n  m_a: {source: b, events: {}}":                                                   `6: streams.m_a: the name "m_a" is taken by streams.m on line 3`,
		"source: [a]\n    table: t\nviews: {m: SELECT 1}":                                               `7: views.m: the name "m" is taken by streams.m on line 3`,
		"source: [a]\nrollups: {r: [{from: m, sum: {_rows: x}}]}":                                       "6: rollups.r[0].sum._rows: a rollup needs the column",
		"source: [a]\nwebhooks: {w: {stream: m, url: 'http://x'}, w_a: {stream: m_a, url: 'http://x'}}": `6: webhooks.w_a: the name "w_a" is taken`,
		"source: [a]\n  n: {source: [b], events: {}, relations: {r: {column: x, references: m.x}}}":     "6: streams.n.relations.r.references: m is not on the source b",
	} {
		_, err := Parse("indexerd.yaml", []byte(threeSources+"streams:\n  m:\n    events: {}\n    "+text))
		failsWith(t, err, "indexerd.yaml:"+want)
	}
}

func TestCopiesForSourcesAreLimited(t *testing.T) {
	var names, sources []string
	for i := range 1000 {
		names = append(names, fmt.Sprint("s", i))
		sources = append(sources, fmt.Sprint("s", i, ": {type: plugin}"))
	}
	text := fmt.Sprintf("sources: {%s}\nstreams: {m: {source: [%s], events: {address: [%[2]s]}}}", strings.Join(sources, ", "), strings.Join(names, ", "))
	_, err := Parse("indexerd.yaml", []byte(text))
	failsWith(t, err, "with a copy for each source")
}
