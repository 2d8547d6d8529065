package supervisor

import "slices"

// A group is the jobs that run on one replica: all streams of a source, so that they can share requests and commits, or else one job.
type group []Job

func groupsOf(jobs []Job) []group {
	var groups []group
	for _, job := range jobs {
		i := slices.IndexFunc(groups, func(g group) bool { return job.Source != "" && g[0].Source == job.Source })
		if i < 0 {
			groups = append(groups, group{job})
		} else {
			groups[i] = append(groups[i], job)
		}
	}
	return groups
}

// holderOf returns the replica that has the first of a group's leases that are taken, or "". Any other replica gives up its part of the group.
func (s *Supervisor) holderOf(g group) string {
	for _, job := range g {
		owner := s.leases[job.Lease()].Owner
		if owner != "" {
			return owner
		}
	}
	return ""
}

// ownShare returns the jobs that this replica should run: those of the groups that it holds, and then those of free groups.
func (s *Supervisor) ownShare() []Job {
	groups := groupsOf(s.assignment.Jobs)
	var held, free []group
	for _, g := range groups {
		switch s.holderOf(g) {
		case s.name():
			held = append(held, g)
		case "":
			free = append(free, g)
		}
	}
	wanted := append(held, free...)
	room := share(s.replicas, s.name(), len(groups))
	return slices.Concat(wanted[:min(room, len(wanted))]...)
}

// share returns how many groups a replica should hold. Every replica works out the same shares.
func share(replicas []replica, name string, groups int) int {
	current := slices.DeleteFunc(slices.Clone(replicas), func(r replica) bool { return r.Config != replicas[0].Config })
	rank := slices.IndexFunc(current, func(r replica) bool { return r.Name == name })
	if rank < 0 {
		return 0
	}
	return (groups + len(current) - 1 - rank) / len(current)
}
