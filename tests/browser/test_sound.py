"""The clips in the chapter on speech can be heard."""

PLAY_EACH = """players => Promise.all(players.map(async player => {
  player.muted = true;
  await player.play();
  return player.duration;
}))"""


def test_the_site_plays_each_clip(page, site_url):
    page.goto(f"{site_url}notebooks/17_speech.html")
    page.locator("h1").last.click()  # a browser plays nothing until the reader has touched the page
    seconds = page.locator("audio[controls]").evaluate_all(PLAY_EACH)
    assert len(seconds) == 2
    assert all(0.5 < duration < 3 for duration in seconds)
