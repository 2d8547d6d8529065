package kafka

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/indexerd/indexerd/internal/deliver"
)

func TestABatchKeepsEachPartitionsRecordsWholeAndInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	murmur2 := kgo.StickyKeyPartitioner(nil).ForTopic("things")
	var b batch
	for range 200 {
		partitions := 1 + random.IntN(12)
		var records []deliver.Record
		want := map[int][]deliver.Record{}
		for i := range random.IntN(100) {
			r := deliver.Record{Key: fmt.Appendf(nil, `{"k":%d}`, random.IntN(20))}
			if random.IntN(4) > 0 {
				r.Value = fmt.Appendf(nil, "%d%s", i, strings.Repeat("x", random.IntN(50)))
			}
			records = append(records, r)
			partition := murmur2.Partition(&kgo.Record{Key: r.Key}, partitions)
			want[partition] = append(want[partition], r)
		}
		got := map[int][]deliver.Record{}
		for _, r := range b.fill(records, partitions, kgo.Record{Topic: "things"}) {
			if r.Topic != "things" {
				t.Fatalf("a record is for the topic %q", r.Topic)
			}
			got[int(r.Partition)] = append(got[int(r.Partition)], deliver.Record{Key: r.Key, Value: r.Value})
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("\n got %q\nwant %q", fmt.Sprint(got), fmt.Sprint(want))
		}
	}
}
