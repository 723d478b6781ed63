//! Keeps passwords, signatures and tokens out of what Pelton shows.

use std::borrow::Cow;

const HIDDEN: &str = "***";

/// The text without the passwords of its URLs, and without the queries of its web addresses.
pub fn redact(text: &str) -> Cow<'_, str> {
    let (mut shown, mut rest) = (String::new(), text);
    while let Some(at) = rest.find("://") {
        let (before, after) = rest.split_at(at + 3);
        let end = after.find(|sign: char| sign.is_whitespace() || "'\"".contains(sign));
        let (mut url, others) = after.split_at(end.unwrap_or(after.len()));
        shown += before;
        let scheme = before.rsplit(|sign: char| !sign.is_alphanumeric()).nth(3).unwrap_or_default();
        let is_web = ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web));
        let query = url.find('?').filter(|_| is_web);
        url = &url[..query.unwrap_or(url.len())];
        // A secret key can hold a slash, so in a bucket's URL it need not end with the first part.
        let first_part = url.split('/').next().unwrap_or_default();
        let user_end = match is_web {
            true => first_part.rfind('@'),
            false => url.find('@').filter(|_| first_part.contains(':')),
        };
        if let Some(at) = user_end {
            shown += HIDDEN;
            url = &url[at..];
        }
        shown += url;
        if query.is_some() {
            shown.extend(["?", HIDDEN]);
        }
        rest = others;
    }
    if shown.is_empty() { text.into() } else { (shown + rest).into() }
}

/// A statement as it can be shown. No option takes a key, but other engines' do, so people try.
pub fn shown_statement(sql: &str) -> Cow<'_, str> {
    let lower = sql.to_ascii_lowercase();
    let has_secret = |at: &usize| {
        ["key", "password", "secret", "token"].iter().any(|word| lower[*at..].contains(word))
    };
    let is_clause = |at: &usize| lower[*at..].trim_start().starts_with('(');
    match lower
        .match_indices("options")
        .filter(|(at, _)| {
            !lower[..*at].ends_with(|sign: char| sign.is_alphanumeric() || sign == '_')
        })
        .map(|(at, word)| at + word.len())
        .find(is_clause)
        .filter(has_secret)
    {
        Some(end) => format!("{} ({HIDDEN})", redact(&sql[..end])).into(),
        None => redact(sql),
    }
}

/// A path or a URL as it can be shown. Unlike one within a text, it does not end at a space.
pub fn shown(location: &str) -> String {
    let escaped = location.replace(' ', "%20").replace('\'', "%27").replace('"', "%22");
    Some(redact(&escaped)).filter(|shown| *shown != escaped).map_or(location.into(), Into::into)
}

/// A client's message, fit to show. Servers quote the request's token in the bodies of their errors,
/// so only the code and the first line of the explanation are kept.
pub fn plain_message(message: &str) -> String {
    let element = |name: &str| {
        let (_, rest) = message.split_once(&format!("<{name}>"))?;
        rest.split(['<', '\n']).next()
    };
    let start = message.split(['<', '{', '\n']).next().unwrap_or_default();
    let parts =
        [Some(start.trim_end_matches([' ', ':', '\u{feff}'])), element("Code"), element("Message")];
    redact(&parts.into_iter().flatten().collect::<Vec<_>>().join(": ")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_lose_their_secrets_and_nothing_else() {
        for (text, shown) in [
            ("FROM 'https://h/a.csv?sig=x' t", "FROM 'https://h/a.csv?***' t"),
            (
                "HTTP://me:pw@h:80/a@b and s3a://id:se/cret@b/k",
                "HTTP://***@h:80/a@b and s3a://***@b/k",
            ),
            ("s3://b/part-?.csv abfss://c@a.dfs/x", "s3://b/part-?.csv abfss://c@a.dfs/x"),
            ("why? é:// me@h", "why? é:// me@h"),
        ] {
            assert_eq!(redact(text), shown);
            assert_eq!(redact(shown), shown);
        }
    }

    #[test]
    fn options_that_may_hold_a_secret_are_hidden() {
        let copy = |options| format!("COPY keys TO 'options/' Options ({options})");
        assert_eq!(shown_statement(&copy("'aws.SECRET_access_key' 'x'")), copy("***"));
        assert_eq!(shown_statement(&copy("'mode' 'append'")), copy("'mode' 'append'"));
        let query = "WITH shipping_options (key) AS (VALUES (1)) FROM shipping_options";
        assert_eq!(shown_statement(query), query);
    }

    #[test]
    fn a_body_is_cut_down_to_its_code_and_message() {
        let message = "GET http://h/k?sig=1 - 403: <?xml?><Error><Code>Mismatch</Code>\
                       <Message>Check the key</Message><Request>token:abc</Request></Error>";
        assert_eq!(plain_message(message), "GET http://h/k?*** - 403: Mismatch: Check the key");
    }
}
