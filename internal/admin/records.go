package admin

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"

	"google.golang.org/grpc/codes"
	rpc "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
	"github.com/indexerd/indexerd/internal/store"
)

const (
	defaultLimit = 100
	maxLimit     = 1000
)

func (s *service) ListQuarantine(ctx context.Context, request *pb.ListQuarantineRequest) (*pb.ListQuarantineResponse, error) {
	if err := s.authorize(ctx); err != nil {
		return nil, err
	}
	limit, limitErr := pageSize(request.Limit)
	after, cursorErr := readCursor(request.After)
	if err := cmp.Or(limitErr, cursorErr); err != nil {
		return nil, err
	}
	page := &pb.ListQuarantineResponse{}
	return page, s.onStream(ctx, request.Stream, readTimeout, func(ctx context.Context) error {
		entries, err := s.Store.Quarantined(ctx, request.Stream, after, limit+1)
		if err != nil {
			return err
		}
		page.Records = convert(entries[:min(limit, len(entries))], func(q store.Quarantined) *pb.QuarantinedRecord {
			return &pb.QuarantinedRecord{Height: q.Height, Index: q.Index, Item: q.Item, Key: q.Key, Tx: q.Tx, Reason: q.Reason, Time: timestamp(q.Time)}
		})
		if len(entries) > limit {
			page.Next, err = writeCursor(entries[limit-1])
		}
		return err
	})
}

func (s *service) ListNewestRows(ctx context.Context, request *pb.ListNewestRowsRequest) (*pb.ListNewestRowsResponse, error) {
	if err := s.authorize(ctx); err != nil {
		return nil, err
	}
	limit, err := pageSize(request.Limit)
	if err != nil {
		return nil, err
	}
	page := &pb.ListNewestRowsResponse{}
	return page, s.onStream(ctx, request.Stream, readTimeout, func(ctx context.Context) error {
		rows, err := s.Store.Newest(ctx, request.Stream, limit)
		page.Rows = convert(rows, func(row json.RawMessage) string { return string(row) })
		return err
	})
}

func pageSize(limit int32) (int, error) {
	if limit < 0 || limit > maxLimit {
		return 0, rpc.Errorf(codes.InvalidArgument, "limit must be from 1 to %d", maxLimit)
	}
	return cmp.Or(int(limit), defaultLimit), nil
}

// A cursor is the position of a page's last record, in a form that is safe in a URL.
func writeCursor(last store.Quarantined) (string, error) {
	position, err := proto.Marshal(&pb.QuarantinedRecord{Height: last.Height, Index: last.Index, Item: last.Item, Key: last.Key, Reason: cursorMark})
	return base64.RawURLEncoding.EncodeToString(position), err
}

// cursorMark tells a cursor from other text that happens to decode, and keeps that of position zero from being empty.
const cursorMark = "q"

func readCursor(cursor string) (*store.Quarantined, error) {
	if cursor == "" {
		return nil, nil
	}
	var last pb.QuarantinedRecord
	position, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || proto.Unmarshal(position, &last) != nil || last.Reason != cursorMark {
		return nil, rpc.Error(codes.InvalidArgument, "after must be the next of an earlier page")
	}
	return &store.Quarantined{Height: last.Height, Index: last.Index, Item: last.Item, Key: last.Key}, nil
}
