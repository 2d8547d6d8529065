package thru

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
)

func TestTheRateLimitRefusesWhatIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := NewNode(NewChain(time.Now()), Public)
		for range 2 {
			for range 15 {
				if err := node.admit(t.Context(), "GetHeight"); err != nil && !strings.Contains(err.Error(), "ResourceExhausted desc = rate limit") {
					t.Fatal(err)
				}
			}
			time.Sleep(time.Second)
		}
		if node.Served() != 20 || node.Refusals() != 10 {
			t.Errorf("%d were served and %d refused", node.Served(), node.Refusals())
		}
	})
}

func TestOnlyListingsOfLiveAccountsNeedNoAdmission(t *testing.T) {
	node := NewNode(NewChain(time.Now()), Public)
	all, live := &pb.ListAccountsRequest{}, &pb.ListAccountsRequest{State: pb.AccountStateFilter_ACCOUNT_STATE_FILTER_LIVE}
	for i, request := range []*pb.ListAccountsRequest{all, all, live, all} {
		if _, err := node.enterListing(request); (err != nil) != (i == 3) {
			t.Errorf("listing %d gave %v", i, err)
		}
	}
}

func TestAPageOfAccountsIsFilteredAfterItsScan(t *testing.T) {
	token, err := NewToken(Options{Slots: 1, Accounts: 100})
	if err != nil {
		t.Fatal(err)
	}
	page, err := NewNode(token.Chain, Switches{}).ListAccounts(t.Context(), &pb.ListAccountsRequest{
		Filter: &pb.Filter{Expression: `account.address.value >= b"\x80"`}, Page: &pb.PageRequest{PageSize: new(uint32(10))},
	})
	if err != nil || len(page.GetAccounts()) > 0 || page.GetPage().GetNextPageToken() == "" {
		t.Errorf("got %v, %v", page, err)
	}
}
