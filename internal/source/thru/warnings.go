package thru

import (
	"maps"
	"slices"
	"sync"
)

// warnings tell what a running mirror cannot see. There is at most one on each topic.
type warnings struct {
	mu      sync.Mutex // guards byTopic
	byTopic map[string]string
}

func (w *warnings) set(topic, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byTopic == nil {
		w.byTopic = map[string]string{}
	}
	w.byTopic[topic] = text
}

func (w *warnings) clear(topic string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.byTopic, topic)
}

func (w *warnings) all() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Sorted(maps.Values(w.byTopic))
}
