"""The tables that place a run's policies on their tracks, among the shipped results."""

from collections import defaultdict
from functools import cached_property

import pandas as pd

from made.metrics import leaderboard, tracks
from made.metrics.scored import ScoredEpisode


class TrackTables:
    """The part of `ResultTables` that knows of tracks."""

    scored: list[ScoredEpisode]
    finished: list[ScoredEpisode]
    episodes: pd.DataFrame

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """A row for each policy that kept to a track, and for each of that track's shipped results, best first."""
        tables = [
            leaderboard.standings(episodes, tracks.load(track).ranked_by).assign(track=tracks.load(track).label)
            for track, episodes in self.track_episodes.items()
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["policy", "track"])

    @cached_property
    def track_episodes(self) -> dict[str, pd.DataFrame]:
        """For each track that a policy kept to: the episodes of those policies, and its shipped ones."""
        kept = defaultdict(list)
        for episode in self.finished:
            track, departures = self.track_departures.get(episode.key["policy"], ("", []))
            if track and not departures:
                kept[track].append(episode)
        entries = {track: leaderboard.entries(self.episodes, kept[track]) for track in sorted(kept)}
        return {track: leaderboard.among_shipped(track, own) for track, own in entries.items()}

    @cached_property
    def track_departures(self) -> dict[str, tuple[str, list[str]]]:
        """For each policy that was started from a track: the track, and why it is not on it, if it is not."""
        claims = {each.key["policy"]: name for each in self.scored if (name := tracks.claimed(each.record.header))}
        played = defaultdict(list)
        for episode in self.scored:
            played[episode.key["policy"]].append(episode.record)
        return {policy: (name, tracks.load(name).departures_of(played[policy])) for policy, name in claims.items()}

    @property
    def track(self) -> str | None:
        """The track that every policy kept to, if there is one."""
        policies = {episode.key["policy"] for episode in self.scored}
        tracks_kept = {
            track if not departures else None
            for track, departures in (self.track_departures.get(p, (None, [])) for p in policies)
        }
        return tracks_kept.pop() if len(tracks_kept) == 1 else None

    @property
    def leading_score(self) -> str:
        """What the policies are ranked by: their track's own score, or else gap closed, or else mSUN."""
        of_tracks = {tracks.load(track).ranked_by for track, _ in self.track_departures.values()}
        score = of_tracks.pop() if len(of_tracks) == 1 else "gap_closed"
        return score if self.episodes[score].notna().any() else "msun"

    def _off_track_warnings(self) -> list[str]:
        off_track = defaultdict(list)
        for policy, (track, departures) in self.track_departures.items():
            if departures:
                off_track[f"not on the track {tracks.load(track).label}: {'; '.join(departures)}."].append(policy)
        return [f"{', '.join(policies)}: {why}" for why, policies in off_track.items()]
